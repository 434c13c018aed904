"""Event consumers: text and video files, standard output, saved totals and MQTT."""
