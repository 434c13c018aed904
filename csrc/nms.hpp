// Greedy non-maximum suppression (NMS) with a spatial hash, in about linear time on typical input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace edgeheads {

// Returns the indices of `count` scores in descending order. The sort is stable. Throws std::invalid_argument on NaN.
template <typename T>
std::vector<uint32_t> argsort_descending(const T* scores, size_t count);

// Visits the xyxy boxes in `order`, and returns the indices of those whose IoU with every previously kept box is at
// most `iou_threshold`. Throws std::invalid_argument on a non-finite coordinate, or a threshold outside [0, 1].
template <typename T>
std::vector<int64_t> suppress_boxes(const T* xyxy, const std::vector<uint32_t>& order, double iou_threshold);

}  // namespace edgeheads
