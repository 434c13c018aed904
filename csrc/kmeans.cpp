#include "kmeans.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <unordered_map>

namespace edgeheads {
namespace {

constexpr int kInitializationCount = 6;
// Real labels occupy hundreds of coarse bins and thousands of fine ones.
constexpr int kCoarseMantissaBits = 3, kFineMantissaBits = 5;
constexpr int kMaxIterations = 300;      // the mean does not minimize 1 - IoU, so the iterations can cycle
constexpr size_t kMinBinsPerAnchor = 8;  // with fewer coarse bins, the initializations run on the unbinned sizes

[[noreturn]] void throw_too_few_sizes(size_t k) {
  throw std::invalid_argument("wh has fewer distinct sizes than k=" + std::to_string(k));
}

// `weight` boxes of one size.
struct Point {
  Size size;
  double weight;
};

struct WeightedSum {
  double width = 0, height = 0, weight = 0;

  void add(const Size& size, double size_weight) {
    width += size.width * size_weight;
    height += size.height * size_weight;
    weight += size_weight;
  }
  Size mean() const { return {width / weight, height / weight}; }
};

// The IoU of two boxes with the same center.
double compute_iou(const Size& a, const Size& b) {
  const double intersection = std::min(a.width, b.width) * std::min(a.height, b.height);
  return intersection / (a.width * a.height + b.width * b.height - intersection);
}

struct Match {
  size_t anchor_index = 0;
  double best_iou = 0, second_iou = 0;
};

Match match_anchor(const Size& size, const std::vector<Size>& anchors) {
  Match match;
  for (size_t j = 0; j < anchors.size(); ++j) {
    const double iou = compute_iou(size, anchors[j]);
    match.anchor_index = iou > match.best_iou ? j : match.anchor_index;
    match.second_iou = std::max(match.second_iou, std::min(iou, match.best_iou));
    match.best_iou = std::max(match.best_iou, iou);
  }
  return match;
}

std::vector<Point> read_points(const float* sizes, size_t count, size_t k) {
  if (k < 1) throw std::invalid_argument("k must be at least 1, got 0");
  if (k > count) throw_too_few_sizes(k);
  std::vector<Point> points;
  points.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const double width = sizes[2 * i], height = sizes[2 * i + 1];
    if (!(width > 0 && height > 0 && std::isfinite(width * height))) {
      throw std::invalid_argument("wh must be positive and finite, with no NaN; row " + std::to_string(i) + " is not");
    }
    points.push_back({{width, height}, 1});
  }
  return points;
}

// Merges the sizes that have the same float32 exponents and the same leading `mantissa_bits`, which is at most 8.
std::vector<Point> bin_points(const std::vector<Point>& points, int mantissa_bits) {
  std::unordered_map<uint32_t, size_t> bin_indices;
  std::vector<WeightedSum> sums;
  const auto quantize = [&](float side) {
    uint32_t bits;
    std::memcpy(&bits, &side, sizeof bits);
    return bits >> (23 - mantissa_bits);
  };
  for (const auto& [size, weight] : points) {
    const uint32_t key = quantize(static_cast<float>(size.width)) << 16 | quantize(static_cast<float>(size.height));
    const auto [entry, inserted] = bin_indices.try_emplace(key, sums.size());
    if (inserted) sums.emplace_back();
    sums[entry->second].add(size, weight);
  }
  std::vector<Point> bins;
  for (const WeightedSum& sum : sums) bins.push_back({sum.mean(), sum.weight});
  return bins;
}

// k-means++: each anchor is sampled in proportion to the squared distance from the nearest previous one.
std::vector<Size> sample_initial_anchors(const std::vector<Point>& points, size_t k, std::mt19937_64& generator) {
  std::vector<Size> anchors;
  std::vector<double> distance(points.size(), 1), cumulative(points.size());
  while (anchors.size() < k) {
    double total = 0;
    for (size_t i = 0; i < points.size(); ++i) {
      if (!anchors.empty()) distance[i] = std::min(distance[i], 1 - compute_iou(points[i].size, anchors.back()));
      cumulative[i] = total += points[i].weight * distance[i] * distance[i];
    }
    if (total == 0) throw_too_few_sizes(k);
    // The C++ standard specifies the output of the engine but not that of the distributions, so it is scaled here.
    const double sample = static_cast<double>((generator() >> 11) + 1) * 0x1p-53 * total;
    anchors.push_back(points[std::lower_bound(cumulative.begin(), cumulative.end(), sample) - cumulative.begin()].size);
  }
  return anchors;
}

Size find_farthest_size(const std::vector<Point>& points, const std::vector<Size>& anchors) {
  double min_iou = 1;
  Size farthest{};
  for (const Point& point : points) {
    const double iou = match_anchor(point.size, anchors).best_iou;
    if (iou < min_iou) min_iou = iou, farthest = point.size;
  }
  if (min_iou == 1) throw_too_few_sizes(anchors.size());
  return farthest;
}

// Selects the points whose assignment can have changed (Hamerly, 2010). 1 - IoU is a metric, so a point keeps its
// anchor until the cumulative drift of the anchors reaches the margin between its best and its second-best IoU. Most
// points are skipped in most iterations.
class HamerlyBounds {
 public:
  explicit HamerlyBounds(size_t count) : drift_limits_(count, 0) {}

  void set_margin(size_t point_index, double margin) { drift_limits_[point_index] = drift_ + margin; }

  void add_drift(double step) { drift_ += last_step_ = step; }

  const std::vector<size_t>& find_expired_points() {
    // Only the candidates, whose bounds can expire in the next few iterations, are tested in each iteration.
    if (drift_ > candidate_limit_) {
      candidate_limit_ = drift_ + kCandidateIterations * last_step_;
      filter_points(candidates_, drift_limits_.size(), candidate_limit_, [](size_t i) { return i; });
    }
    filter_points(expired_, candidates_.size(), drift_, [&](size_t i) { return candidates_[i]; });
    return expired_;
  }

 private:
  static constexpr double kCandidateIterations = 8;

  // Branchless, because the branch would be mispredicted.
  template <typename GetPointIndex>
  void filter_points(std::vector<size_t>& selected, size_t count, double limit, GetPointIndex get_point_index) const {
    selected.resize(count);
    size_t selected_count = 0;
    for (size_t i = 0; i < count; ++i) {
      const size_t point_index = selected[selected_count] = get_point_index(i);
      selected_count += drift_limits_[point_index] <= limit;
    }
    selected.resize(selected_count);
  }

  std::vector<double> drift_limits_;
  std::vector<size_t> candidates_, expired_;
  double drift_ = 0, last_step_ = 0, candidate_limit_ = -1;
};

std::vector<Size> run_lloyd(const std::vector<Point>& points, std::vector<Size> anchors) {
  const size_t k = anchors.size();
  std::vector<WeightedSum> sums(k + 1);  // cluster k holds the unassigned points
  std::vector<size_t> assignments(points.size(), k);
  HamerlyBounds bounds(points.size());
  for (int iteration = 0;; ++iteration) {
    bool changed = false;
    for (const size_t i : bounds.find_expired_points()) {
      const Match match = match_anchor(points[i].size, anchors);
      bounds.set_margin(i, match.best_iou - match.second_iou);
      if (match.anchor_index == assignments[i]) continue;
      sums[assignments[i]].add(points[i].size, -points[i].weight);
      sums[assignments[i] = match.anchor_index].add(points[i].size, points[i].weight);
      changed = true;
    }

    std::vector<Size> updated = anchors;
    const auto empty =
        std::find_if(sums.begin(), sums.end() - 1, [](const WeightedSum& sum) { return sum.weight == 0; });
    if (empty != sums.end() - 1) {
      *empty = {};
      updated[empty - sums.begin()] = find_farthest_size(points, anchors);
    } else if (!changed || iteration >= kMaxIterations) {
      return anchors;
    } else {
      for (size_t j = 0; j < k; ++j) {
        // Subtracting a very large size can cancel a sum of small ones, and an anchor must keep a positive area.
        if (sums[j].width > 0 && sums[j].height > 0) updated[j] = sums[j].mean();
      }
    }

    // A margin shrinks by at most the sum of the two largest anchor shifts. The constant covers rounding error.
    double largest_shift = 0, second_shift = 0;
    for (size_t j = 0; j < k; ++j) {
      const double shift = 1 - compute_iou(anchors[j], updated[j]);
      second_shift = std::max(second_shift, std::min(shift, largest_shift));
      largest_shift = std::max(largest_shift, shift);
    }
    bounds.add_drift(largest_shift + second_shift + 1e-9);
    anchors = std::move(updated);
  }
}

}  // namespace

std::vector<Size> refine_anchors(const float* sizes, size_t count, const float* initial_anchors, size_t k) {
  std::vector<Size> anchors;
  for (const Point& point : read_points(initial_anchors, k, k)) anchors.push_back(point.size);
  return run_lloyd(read_points(sizes, count, k), anchors);
}

std::vector<Size> kmeans_anchors(const float* sizes, size_t count, size_t k, uint64_t seed) {
  const std::vector<Point> points = read_points(sizes, count, k);
  // Coarse to fine: the initializations are compared on coarse bins, and the best is refined on fine bins and then on
  // the unbinned sizes.
  const std::vector<Point> fine_bins = bin_points(points, kFineMantissaBits);
  const std::vector<Point> coarse_bins = bin_points(fine_bins, kCoarseMantissaBits);
  const bool use_bins = coarse_bins.size() >= kMinBinsPerAnchor * k;
  const std::vector<Point>& search_points = use_bins ? coarse_bins : points;
  std::mt19937_64 generator(seed);
  std::vector<Size> best_anchors;
  double best_iou_sum = -1;
  for (int initialization = 0; initialization < kInitializationCount; ++initialization) {
    const std::vector<Size> anchors = run_lloyd(search_points, sample_initial_anchors(search_points, k, generator));
    double iou_sum = 0;
    for (const Point& point : search_points) iou_sum += point.weight * match_anchor(point.size, anchors).best_iou;
    if (iou_sum > best_iou_sum) best_iou_sum = iou_sum, best_anchors = anchors;
  }
  if (use_bins) best_anchors = run_lloyd(points, run_lloyd(fine_bins, best_anchors));
  std::stable_sort(best_anchors.begin(), best_anchors.end(),
                   [](const Size& a, const Size& b) { return a.width * a.height < b.width * b.height; });
  return best_anchors;
}

}  // namespace edgeheads
