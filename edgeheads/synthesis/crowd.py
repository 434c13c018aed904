"""Pedestrians who cross a door line, by a simplified social force model (Helbing and Molnár, 1995)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from edgeheads.synthesis.people import Person, Pose
from edgeheads.synthesis.textures import TextureLibrary

_RELAXATION_SECONDS = 0.4
_REPULSION, _REPULSION_RANGE = 5.0, 0.12  # m/s^2 at body contact, and the meters over which it falls by 1/e
_BODY_DIAMETER, _MIN_DISTANCE = 0.5, 0.4  # meters
_GAIT_CYCLE_LENGTH = 1.3  # meters
_WAYPOINT_RADIUS = 0.2  # meters
_SUBSTEP_SECONDS = 0.02


@dataclass(frozen=True)
class Traffic:
    """Who arrives at a door line that lies along x, at y = `line_y`. Lengths are in meters.

    Attributes:
        y_limits: Where pedestrians appear and disappear, outside the view.
        arrival_rate: Groups per second.
        turn_probability: Of turning back, before or after the line.
        linger_probability: Of standing for a few seconds on or near the line.
    """

    line_y: float
    y_limits: tuple[float, float]
    half_width: float
    arrival_rate: float
    max_group_size: int = 2
    turn_probability: float = 0.0
    linger_probability: float = 0.0


@dataclass
class Pedestrian:
    """`waypoints` holds rows of x, y and the seconds to wait there."""

    track_id: int
    person: Person
    position: np.ndarray
    velocity: np.ndarray
    waypoints: list[np.ndarray]
    preferred_speed: float
    yaw: float
    phase: float
    lean: float
    head_pitch: float
    age_seconds: float = field(default=0.0, init=False)

    def get_pose(self) -> Pose:
        stride = 0.42 * min(math.hypot(*self.velocity) / 1.2, 1) * math.sin(self.phase)
        glance = math.sin(0.9 * self.age_seconds + self.track_id)
        head_angles = (0.5 * glance, self.head_pitch + 0.15 * math.sin(0.6 * self.age_seconds), 0.0)
        return Pose(self.position.copy(), self.yaw, stride, self.lean, head_angles)


def simulate_crowd(
    rng: np.random.Generator, textures: TextureLibrary, traffic: Traffic, frame_seconds: float
) -> Iterator[list[Pedestrian]]:
    """Yield the pedestrians of each frame, indefinitely. The scene starts empty."""
    pedestrians: list[Pedestrian] = []
    track_count, substep_count = 0, math.ceil(frame_seconds / _SUBSTEP_SECONDS)
    while True:
        for _ in range(rng.poisson(traffic.arrival_rate * frame_seconds)):
            direction, speed = int(rng.choice([-1, 1])), rng.uniform(0.7, 1.7)
            for _ in range(rng.integers(1, traffic.max_group_size + 1)):
                track_count += 1
                pedestrians.append(_sample_pedestrian(rng, textures, traffic, track_count, direction, speed))
        for _ in range(substep_count if pedestrians else 0):
            _advance(pedestrians, frame_seconds / substep_count)
            pedestrians = [pedestrian for pedestrian in pedestrians if pedestrian.waypoints]
        yield pedestrians


def _sample_pedestrian(
    rng: np.random.Generator, textures: TextureLibrary, traffic: Traffic, track_id: int, direction: int, speed: float
) -> Pedestrian:
    start_y, end_y = traffic.y_limits[::direction]
    start_x, door_x, end_x = rng.uniform(-traffic.half_width, traffic.half_width, 3) * (1.2, 1, 1.2)
    door = np.array([door_x, traffic.line_y, 0])
    selector = rng.random()
    if selector < traffic.turn_probability:
        door[1:] += rng.choice([-1, 1]) * rng.uniform(0.6, 0.9), rng.uniform(0, 1)
        end_y = start_y
    elif selector < traffic.turn_probability + traffic.linger_probability:
        door[1:] += rng.uniform(-0.5, 0.5), rng.uniform(2, 6)
    return Pedestrian(
        track_id,
        Person(rng, textures),
        position=np.array([start_x, start_y - direction * rng.uniform(0, 1.2)]),
        velocity=np.array([0.0, direction * speed]),
        waypoints=[door, np.array([end_x, end_y, 0])],
        preferred_speed=speed * rng.uniform(0.95, 1.05),
        yaw=0.0 if direction > 0 else math.pi,
        phase=rng.uniform(0, math.tau),
        lean=rng.uniform(0, 0.15),
        head_pitch=rng.normal(-0.18, 0.2),
    )


def _advance(pedestrians: list[Pedestrian], seconds: float) -> None:
    positions = np.array([pedestrian.position for pedestrian in pedestrians]).reshape(-1, 2)
    offsets = positions[:, None] - positions
    distances = np.linalg.norm(offsets, axis=2, keepdims=True)
    normals = offsets / (distances + 1e-9)
    repulsions = (normals * _REPULSION * np.exp(np.minimum((_BODY_DIAMETER - distances) / _REPULSION_RANGE, 1))).sum(1)
    separations = (normals * np.maximum(_MIN_DISTANCE - distances, 0) / 4).sum(1)
    for pedestrian, repulsion, separation in zip(pedestrians, repulsions, separations, strict=True):
        waypoint = pedestrian.waypoints[0]
        heading = waypoint[:2] - pedestrian.position
        distance = math.hypot(*heading)
        desired_velocity = heading * (pedestrian.preferred_speed / (distance + 1e-9))
        if abs(heading[1]) < _WAYPOINT_RADIUS:
            desired_velocity *= 0
            waypoint[2] -= seconds
            if waypoint[2] <= 0:
                pedestrian.waypoints.pop(0)
        # The tangential part makes two people who meet head on pass each other.
        force = repulsion + 0.5 * np.array([-repulsion[1], repulsion[0]])
        pedestrian.velocity += seconds * ((desired_velocity - pedestrian.velocity) / _RELAXATION_SECONDS + force)
        pedestrian.position += seconds * pedestrian.velocity + separation
        speed = math.hypot(*pedestrian.velocity)
        turn = math.remainder(math.atan2(-pedestrian.velocity[0], pedestrian.velocity[1]) - pedestrian.yaw, math.tau)
        pedestrian.yaw += turn * min(5 * speed * seconds, 1)
        pedestrian.phase += math.tau * speed * seconds / _GAIT_CYCLE_LENGTH
        pedestrian.age_seconds += seconds
