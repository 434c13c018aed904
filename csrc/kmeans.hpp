// k-means on box sizes with the distance 1 - IoU: Algorithm 1 of the DR-Net paper (see docs/architecture.md).
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace edgeheads {

struct Size {
  double width, height;
};

// Both functions take `count` (width, height) pairs. They throw std::invalid_argument unless every side is positive
// and finite, and there are at least `k` distinct sizes.

// Runs Lloyd's algorithm from `k` initial anchors until no assignment changes. No cluster is left empty.
std::vector<Size> refine_anchors(const float* sizes, size_t count, const float* initial_anchors, size_t k);

// Refines the best of several k-means++ initializations, and returns the anchors in ascending order of area.
std::vector<Size> kmeans_anchors(const float* sizes, size_t count, size_t k, uint64_t seed);

}  // namespace edgeheads
