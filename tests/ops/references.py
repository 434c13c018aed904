"""Naive NumPy references for the C++ kernels."""

import numpy as np


def run_greedy_nms(xyxy, scores, iou):
    order = np.argsort(-scores, kind="stable")
    keep = []
    with np.errstate(all="ignore"):
        area = (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])
        while len(order):
            best, order = order[0], order[1:]
            keep.append(best)
            sides = np.minimum(xyxy[best, 2:], xyxy[order, 2:]) - np.maximum(xyxy[best, :2], xyxy[order, :2])
            intersection = sides.clip(0).prod(1)
            order = order[~((intersection / (area[best] + area[order] - intersection)).astype(np.float64) > iou)]
    return keep


def compute_size_iou(wh, anchors):
    intersection = np.minimum(wh[:, None], anchors).prod(2)
    return intersection / (wh.prod(1)[:, None] + anchors.prod(1) - intersection)


def run_lloyd(wh, anchors):
    wh, anchors, assignments = np.float64(wh), np.float64(anchors), None
    for _ in range(300):
        previous, assignments = assignments, compute_size_iou(wh, anchors).argmax(1)
        if np.array_equal(previous, assignments):
            break
        anchors = np.array([wh[assignments == j].mean(0) for j in range(len(anchors))])
    return anchors
