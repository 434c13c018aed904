"""Count people who pass through a door: python examples/camera_loop.py [SOURCE]

SOURCE is a camera index, a URL or a video file. The default is camera 0.
"""

import sys

from edgeheads import Detector, LineCounter, Zone

door = LineCounter((0.5, 0), (0.5, 1))
lobby = Zone([(0.5, 0), (1, 0), (1, 1), (0.5, 1)])

source = sys.argv[1] if len(sys.argv) > 1 else 0
for frame in Detector().stream(source, on_status=lambda status: print("camera:", status)):
    lobby.update(frame)
    for crossing in door.update(frame):
        print(f"{frame.time:6.1f} s  head {crossing.id} went {crossing.direction}; {lobby.count} in the lobby")
print(f"{door.in_count} in, {door.out_count} out")
