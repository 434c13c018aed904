// Runs the kernels on seeded random input and prints every result, for comparing builds and for the sanitizers.
#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <limits>
#include <random>
#include <stdexcept>
#include <vector>

#include "kmeans.hpp"
#include "nms.hpp"

namespace {

std::mt19937_64 engine(0);

size_t sample_index(size_t limit) { return engine() % limit; }
double sample_unit() { return static_cast<double>(engine() >> 11) * 0x1p-53; }

// Returns a value from 0 to 100 times 2^`scale`. With `mix_scales`, a quarter of the values get a random exponent.
template <typename T>
T sample_value(int scale, bool mix_scales) {
  using Limits = std::numeric_limits<T>;
  if (mix_scales && sample_index(4) == 0) {
    const int min_scale = Limits::min_exponent - Limits::digits;
    scale = min_scale + static_cast<int>(sample_index(Limits::max_exponent - 8 - min_scale));
  }
  return static_cast<T>(std::ldexp(100 * sample_unit(), scale));
}

// In one call of six, replaces one value with an edge case that the kernels must reject or handle.
template <typename T>
void inject_edge_case(std::vector<T>& values) {
  using Limits = std::numeric_limits<T>;
  const T edge_cases[] = {Limits::quiet_NaN(), Limits::infinity(),   Limits::max(),
                          Limits::lowest(),    Limits::denorm_min(), 0};
  if (values.empty() || sample_index(6) != 0) return;
  const size_t index = sample_index(values.size());
  values[index] = edge_cases[sample_index(6)];
}

template <typename T>
void run_nms() {
  const double thresholds[] = {0, 1e-30, 0.1, 1.0 / 3, 0.45, 0.5, 0.9, 1};
  const int scales[] = {0, 0, 0, -80, 56, -140};
  const size_t count = sample_index(400);
  const int scale = scales[sample_index(6)];
  const bool mix_scales = sample_index(3) == 0, borderline = sample_index(2) == 0;
  std::vector<T> xyxy, scores;
  for (size_t i = 0; i < count; ++i) {
    const T x = -sample_value<T>(scale, mix_scales), y = sample_value<T>(scale, mix_scales);
    const T width = sample_value<T>(scale, mix_scales), height = sample_value<T>(scale, mix_scales);
    xyxy.insert(xyxy.end(), {x, y, x + width, y + height});
    scores.push_back(static_cast<T>(sample_index(50)) - 25);
    if (borderline) {  // a second box at an IoU of 0.5, where rounding decides the result
      xyxy.insert(xyxy.end(), {x, y, x + width / 2, y + height});
      scores.push_back(scores.back());
    }
  }
  inject_edge_case(xyxy);
  inject_edge_case(scores);
  const double threshold = thresholds[sample_index(8)];
  const auto order = edgeheads::argsort_descending(scores.data(), scores.size());
  for (const int64_t index : edgeheads::suppress_boxes(xyxy.data(), order, threshold)) std::printf(" %" PRId64, index);
}

void run_kmeans() {
  const size_t count = sample_index(2) ? sample_index(12) : sample_index(1500), k = sample_index(13);
  const bool mix_scales = sample_index(3) == 0, has_duplicates = sample_index(4) == 0;
  std::vector<float> sizes(2 * count);
  for (float& side : sizes) {
    side = has_duplicates ? static_cast<float>(1 + sample_index(3)) : 1e-44f + sample_value<float>(0, mix_scales);
  }
  inject_edge_case(sizes);
  for (const auto& anchor : edgeheads::kmeans_anchors(sizes.data(), count, k, engine())) {
    std::printf(" %a %a", anchor.width, anchor.height);
  }
}

void print_result(const char* name, void (*run)()) {
  std::printf("%s", name);
  try {
    run();
  } catch (const std::invalid_argument& error) {
    std::printf(" rejected: %s", error.what());
  }
  std::printf("\n");
}

}  // namespace

int main() {
  for (int iteration = 0; iteration < 300; ++iteration) {
    print_result("nms32", run_nms<float>);
    print_result("nms64", run_nms<double>);
    print_result("kmeans", run_kmeans);
  }
}
