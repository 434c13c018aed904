#include "nms.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace edgeheads {
namespace {

template <typename T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <typename T>
Bits<T> to_bits(T value) {
  Bits<T> bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

[[noreturn]] void throw_at_index(const char* message, size_t index) {
  throw std::invalid_argument(std::string(message) + " at index " + std::to_string(index));
}

template <typename T>
struct Box {
  T x1, y1, x2, y2;

  T width() const { return x2 - x1; }
  T height() const { return y2 - y1; }
  T area() const { return width() * height(); }
  // The intersection of disjoint boxes has a negative side.
  Box intersect(const Box& other) const {
    return {std::max(x1, other.x1), std::max(y1, other.y1), std::min(x2, other.x2), std::min(y2, other.y2)};
  }
  Box enclose(const Box& other) const {
    return {std::min(x1, other.x1), std::min(y1, other.y1), std::max(x2, other.x2), std::max(y2, other.y2)};
  }
};

// Uses the arithmetic of the naive algorithm, in the precision of the boxes, so that borderline pairs agree with it.
template <typename T>
bool exceeds_iou(const Box<T>& a, const Box<T>& b, double threshold) {
  const Box<T> intersection = a.intersect(b);
  const T intersection_area = std::max(T(0), intersection.width()) * std::max(T(0), intersection.height());
  return intersection_area / (a.area() + b.area() - intersection_area) > threshold;
}

// A spatial hash of the kept boxes, with one uniform grid for each size class of width and height. A box covers few
// cells of its own grid at any aspect ratio, and cells are hashed, so neither one large box among small ones nor a
// distant outlier increases the cost.
template <typename T>
class KeptBoxIndex {
 public:
  KeptBoxIndex(size_t capacity, double threshold) : threshold_(threshold) {
    while ((size_t{1} << (64 - hash_shift_)) < 2 * capacity) --hash_shift_;
    buckets_.assign(size_t{1} << (64 - hash_shift_), kEndOfChain);
    entries_.reserve(capacity);
  }

  // Inserts `box`, whose area must be positive and finite, and returns true, unless a kept box suppresses it.
  bool insert_unless_suppressed(const Box<T>& box) {
    // IoU > t requires an intersection of more than t times the width and the height of either box. A suppressing box
    // therefore has a similar size, and intersects the core that remains after each side is inset by t. The factor
    // 0.999 covers rounding error. For subnormal areas that error is unbounded, so nothing is pruned.
    const bool is_normal = threshold_ * box.area() >= std::numeric_limits<T>::min();
    const T min_ratio = is_normal ? static_cast<T>(threshold_ * 0.999) : T(0);
    const T inset = std::min(min_ratio, T(0.499)), inset_x = inset * box.width(), inset_y = inset * box.height();
    const Box<T> core{box.x1 + inset_x, box.y1 + inset_y, box.x2 - inset_x, box.y2 - inset_y};

    Grid& own_grid = get_or_create_grid(box);  // searched first: a duplicate nearly always has the same size class
    if (is_suppressed(own_grid, box, core)) return false;
    for (const Grid& grid : grids_) {
      const Box<T>& sizes = grid.size_bounds;
      const bool has_similar_size = sizes.x2 >= min_ratio * box.width() && min_ratio * sizes.x1 <= box.width() &&
                                    sizes.y2 >= min_ratio * box.height() && min_ratio * sizes.y1 <= box.height();
      if (&grid != &own_grid && has_similar_size && is_suppressed(grid, box, core)) return false;
    }
    insert(own_grid, box);
    return true;
  }

 private:
  static constexpr size_t kEndOfChain = std::numeric_limits<size_t>::max();
  static constexpr T kMax = std::numeric_limits<T>::max();

  struct Grid {
    uint32_t size_class;
    double cells_per_unit_x, cells_per_unit_y;
    Box<T> bounds{kMax, kMax, -kMax, -kMax};  // encloses all boxes
    Box<T> size_bounds{kMax, kMax, 0, 0};     // encloses their (width, height) points
    std::vector<Box<T>> boxes{};

    // Truncation is monotonic, which is all that the search needs. `box` must lie within `bounds`: the side of a
    // stored box is at least one ULP of its coordinates, so the results are below 2^56.
    Box<int64_t> get_cell_range(const Box<T>& box) const {
      return {static_cast<int64_t>(box.x1 * cells_per_unit_x), static_cast<int64_t>(box.y1 * cells_per_unit_y),
              static_cast<int64_t>(box.x2 * cells_per_unit_x), static_cast<int64_t>(box.y2 * cells_per_unit_y)};
    }
  };

  // A node of a bucket's linked list.
  struct Entry {
    Box<T> box;
    size_t next;
  };

  // The exponent without its lowest bit, so that the sides of one class are within a factor of four.
  static uint32_t get_side_class(T side) {
    return static_cast<uint32_t>(to_bits(side) >> std::numeric_limits<T>::digits);
  }

  // A cell is half as long as the longest side of its class.
  static double compute_cells_per_unit(T side) {
    return std::ldexp(1.0, std::numeric_limits<T>::max_exponent - 2 - 2 * static_cast<int>(get_side_class(side)));
  }

  Grid& get_or_create_grid(const Box<T>& box) {
    const uint32_t size_class = get_side_class(box.width()) << 16 | get_side_class(box.height());
    // A direct-mapped cache, indexed by the low three bits of both classes, avoids a mispredicted linear search.
    size_t& index = grid_index_cache_[(size_class >> 13 & 56) | (size_class & 7)];
    if (index < grids_.size() && grids_[index].size_class == size_class) return grids_[index];
    for (index = 0; index < grids_.size(); ++index) {
      if (grids_[index].size_class == size_class) return grids_[index];
    }
    grids_.push_back({size_class, compute_cells_per_unit(box.width()), compute_cells_per_unit(box.height())});
    return grids_.back();
  }

  // A hash collision only adds candidates, and each candidate gets the exact IoU test.
  size_t hash_cell(const Grid& grid, int64_t x, int64_t y) const {
    const uint64_t hash = static_cast<uint64_t>(x) * 0x9E3779B97F4A7C15u +
                          static_cast<uint64_t>(y) * 0xC2B2AE3D27D4EB4Fu + grid.size_class * 0xD6E8FEB86659FD93u;
    return hash >> hash_shift_;
  }

  bool is_suppressed(const Grid& grid, const Box<T>& box, const Box<T>& core) const {
    const Box<T> region = core.intersect(grid.bounds);
    if (region.x1 > region.x2 || region.y1 > region.y2) return false;
    const Box<int64_t> cells = grid.get_cell_range(region);
    if (static_cast<double>(cells.width() + 1) * static_cast<double>(cells.height() + 1) > grid.boxes.size()) {
      // At a threshold near 0, a large box searches grids of much smaller ones, where a linear scan is cheaper.
      return std::any_of(grid.boxes.begin(), grid.boxes.end(),
                         [&](const Box<T>& kept_box) { return exceeds_iou(kept_box, box, threshold_); });
    }
    for (int64_t y = cells.y1; y <= cells.y2; ++y) {
      for (int64_t x = cells.x1; x <= cells.x2; ++x) {
        for (size_t index = buckets_[hash_cell(grid, x, y)]; index != kEndOfChain; index = entries_[index].next) {
          if (exceeds_iou(entries_[index].box, box, threshold_)) return true;
        }
      }
    }
    return false;
  }

  void insert(Grid& grid, const Box<T>& box) {
    grid.bounds = grid.bounds.enclose(box);
    grid.size_bounds = grid.size_bounds.enclose({box.width(), box.height(), box.width(), box.height()});
    grid.boxes.push_back(box);
    const Box<int64_t> cells = grid.get_cell_range(box);
    for (int64_t y = cells.y1; y <= cells.y2; ++y) {
      for (int64_t x = cells.x1; x <= cells.x2; ++x) {
        size_t& first_entry = buckets_[hash_cell(grid, x, y)];
        entries_.push_back({box, first_entry});
        first_entry = entries_.size() - 1;
      }
    }
  }

  double threshold_;
  int hash_shift_ = 58;
  std::vector<Grid> grids_;
  std::array<size_t, 64> grid_index_cache_{};
  std::vector<size_t> buckets_;
  std::vector<Entry> entries_;
};

}  // namespace

// An LSD radix sort on bytes: it is stable, and has no branch to mispredict.
template <typename T>
std::vector<uint32_t> argsort_descending(const T* scores, size_t count) {
  if (count > std::numeric_limits<uint32_t>::max()) {
    throw std::invalid_argument("the number of boxes must be below 2^32, got " + std::to_string(count));
  }
  constexpr Bits<T> kSignBit = Bits<T>{1} << (8 * sizeof(T) - 1);
  std::vector<Bits<T>> keys(count);
  std::vector<uint32_t> order(count), sorted(count);
  std::array<std::array<uint32_t, 256>, sizeof(T)> histograms{};
  for (size_t i = 0; i < count; ++i) {
    if (std::isnan(scores[i])) throw_at_index("scores contains NaN", i);
    const Bits<T> bits = to_bits<T>(scores[i] + T(0));  // adding zero maps -0 to +0
    const Bits<T> key = keys[i] = bits & kSignBit ? bits : ~bits ^ kSignBit;
    order[i] = static_cast<uint32_t>(i);
    for (size_t byte = 0; byte < sizeof(T); ++byte) ++histograms[byte][key >> 8 * byte & 255];
  }
  for (size_t byte = 0; byte < sizeof(T); ++byte) {
    uint32_t offset = 0;
    for (uint32_t& bin : histograms[byte]) offset += std::exchange(bin, offset);  // exclusive prefix sum
    for (const uint32_t i : order) sorted[histograms[byte][keys[i] >> 8 * byte & 255]++] = i;
    order.swap(sorted);
  }
  return order;
}

template <typename T>
std::vector<int64_t> suppress_boxes(const T* xyxy, const std::vector<uint32_t>& order, double iou_threshold) {
  if (!(iou_threshold >= 0 && iou_threshold <= 1)) {
    throw std::invalid_argument("iou must be from 0 to 1, got " + std::to_string(iou_threshold));
  }
  KeptBoxIndex<T> kept_boxes(order.size(), iou_threshold);
  std::vector<int64_t> kept_indices;
  for (const size_t i : order) {
    const Box<T> box{xyxy[4 * i], xyxy[4 * i + 1], xyxy[4 * i + 2], xyxy[4 * i + 3]};
    // A box whose area is 0 or overflows has no IoU above 0. A non-finite coordinate also makes a box degenerate.
    const bool is_degenerate = !(box.width() > 0 && box.area() > 0 && std::isfinite(box.area()));
    if (is_degenerate &&
        !(std::isfinite(box.x1) && std::isfinite(box.y1) && std::isfinite(box.x2) && std::isfinite(box.y2))) {
      throw_at_index("xyxy contains NaN or infinity", i);
    }
    if (is_degenerate || iou_threshold == 1 || kept_boxes.insert_unless_suppressed(box)) {
      kept_indices.push_back(static_cast<int64_t>(i));
    }
  }
  return kept_indices;
}

template std::vector<uint32_t> argsort_descending(const float*, size_t);
template std::vector<uint32_t> argsort_descending(const double*, size_t);
template std::vector<int64_t> suppress_boxes(const float*, const std::vector<uint32_t>&, double);
template std::vector<int64_t> suppress_boxes(const double*, const std::vector<uint32_t>&, double);

}  // namespace edgeheads
