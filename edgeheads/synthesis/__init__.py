"""Synthetic overhead views of people, with exact head boxes and tracks.

World coordinates are in meters, with z up and the floor at z = 0. Colors are BGR, from 0 to 255.
"""
