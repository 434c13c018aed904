// The Python module. It validates shapes, since a wrong one would read out of bounds. The kernels validate values.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>

#include "kmeans.hpp"
#include "nms.hpp"

namespace py = pybind11;

namespace {

// NPY_ARRAY_ALIGNED, from NumPy's stable C ABI. pybind11 has no public name for it.
constexpr int kNumpyAligned = 0x0100;

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast | kNumpyAligned>;

[[noreturn]] void throw_shape_error(const std::string& name, const std::string& expected, const py::array& array) {
  throw py::value_error(name + " must have shape " + expected + ", got " + std::string(py::str(array.attr("shape"))));
}

// Returns N for an array of shape (N, `column_count`). An empty list has no second axis, and counts as zero rows.
size_t get_row_count(const py::array& array, py::ssize_t column_count, const char* name) {
  const bool is_valid = array.ndim() == 2 ? array.shape(1) == column_count : array.ndim() == 1 && array.size() == 0;
  if (!is_valid) throw_shape_error(name, "(N, " + std::to_string(column_count) + ")", array);
  return static_cast<size_t>(array.shape(0));
}

// Calls `function` on the array's data with the GIL released. Every dtype but float32 is converted to float64.
template <typename Function>
auto dispatch_dtype(const py::array& array, Function function) {
  const auto call = [&](const auto& typed_array) {
    const py::gil_scoped_release released;
    return function(typed_array.data());
  };
  return array.dtype().num() == py::dtype::num_of<float>() ? call(Array<float>(array)) : call(Array<double>(array));
}

py::array_t<int64_t> nms(const py::array& xyxy, const py::array& scores, double iou) {
  const size_t count = get_row_count(xyxy, 4, "xyxy");
  if (scores.ndim() != 1 || scores.shape(0) != xyxy.shape(0)) {
    throw_shape_error("scores", "(" + std::to_string(count) + ",)", scores);
  }
  const auto order =
      dispatch_dtype(scores, [&](const auto* values) { return edgeheads::argsort_descending(values, count); });
  const auto kept_indices =
      dispatch_dtype(xyxy, [&](const auto* boxes) { return edgeheads::suppress_boxes(boxes, order, iou); });
  return py::array_t<int64_t>(static_cast<py::ssize_t>(kept_indices.size()), kept_indices.data());
}

// Calls `function` with the GIL released, and returns its anchors as a (k, 2) array.
template <typename Function>
py::array_t<double> compute_anchor_array(Function function) {
  std::vector<edgeheads::Size> anchors;
  {
    const py::gil_scoped_release released;
    anchors = function();
  }
  return py::array_t<double>({anchors.size(), size_t{2}}, &anchors.front().width);
}

py::array_t<double> kmeans_anchors(const Array<float>& wh, size_t k, uint64_t seed) {
  const size_t count = get_row_count(wh, 2, "wh");
  return compute_anchor_array([&] { return edgeheads::kmeans_anchors(wh.data(), count, k, seed); });
}

// For the tests. Only with given initial anchors can they compare the pruned iteration with a naive one, and reach
// the repair of an empty cluster, which a k-means++ initialization almost never needs.
py::array_t<double> refine_anchors(const Array<float>& wh, const Array<float>& initial_anchors) {
  const size_t count = get_row_count(wh, 2, "wh"), k = get_row_count(initial_anchors, 2, "initial_anchors");
  return compute_anchor_array([&] { return edgeheads::refine_anchors(wh.data(), count, initial_anchors.data(), k); });
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.def("nms", &nms);
  module.def("kmeans_anchors", &kmeans_anchors);
  module.def("refine_anchors", &refine_anchors);
}
