// Runs operations that patch() has recorded, on a JPEG or on pixels that are held in memory.
#include <algorithm>
#include <atomic>
#include <future>

#include "base/scratch.h"
#include "jpeg/decode.h"
#include "jpeg/plain.h"
#include "pixels/buffer.h"
#include "pixels/output.h"
#include "python/bindings.h"
#include "render/chain.h"

namespace ii {
namespace {

constexpr int64_t kMostKeptPixels = 3 << 19;

// Adds to the bytes that all sources hold, for as long as it lives.
class Charge {
 public:
  static inline std::atomic<size_t> total{0};

  explicit Charge(size_t bytes) : bytes_(bytes) { total += bytes; }
  Charge(const Charge&) = delete;
  ~Charge() { total -= bytes_; }

 private:
  size_t bytes_;
};

class PixelSource {
 public:
  // The header must point into `file`.
  PixelSource(nb::bytes file, const JpegHeader& header, size_t length)
      : size_{header.height, header.width},
        charge_(file.size()),
        file_(std::move(file)),
        header_(header) {
    header_->file = header.file.first(length);
  }

  explicit PixelSource(Size size)
      : size_(size), charge_(bytes()), pixels_(new uint8_t[bytes() + Pixels::kSlack]) {}

  Size size() const { return size_; }
  size_t length() const { return header_ ? header_->file.size() : bytes(); }
  bool is_jpeg() const { return header_.has_value(); }
  uint8_t* data() const { return pixels_.get(); }

  // The pixels last until the thread's next read. Throws BadImage.
  Pixels read(Window window) const {
    if (!header_)
      return part_of({data(), size_t{4} * size_.width, size_.height, size_.width}, window);
    DecodeOptions options;
    options.fast_dct = false;
    const std::optional<Pixels> pixels = decode_jpeg(*header_, window, options);
    if (!pixels) throw BadImage("libjpeg-turbo does not decode it");
    return *pixels;
  }

 private:
  size_t bytes() const { return size_t{4} * size_.height * size_.width; }

  Size size_;
  Charge charge_;
  nb::object file_;
  std::optional<JpegHeader> header_;
  std::unique_ptr<uint8_t[]> pixels_;
};

PixelSource* open_plain_jpeg(const nb::bytes& file) {
  const std::optional<JpegHeader> header = parse_jpeg_header(view(file));
  const size_t length = header ? plain_length(*header) : 0;
  return length ? new PixelSource(file, *header, length) : nullptr;
}

void make_blank(PixelSource* self, int height, int width) {
  if (height < 1 || width < 1) throw nb::value_error("the image is empty");
  new (self) PixelSource(Size{height, width});
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  const PixelSource& source = *nb::inst_ptr<PixelSource>(self);
  return PyBuffer_FillInfo(buffer, self, source.data(), source.data() ? source.length() : 0, 0,
                           flags);
}

// A table of levels stays in its bytes object, which `recorded` must keep alive.
Operations to_operations(const nb::tuple& recorded) {
  Operations operations;
  operations.reserve(recorded.size());
  for (const nb::handle item : recorded) {
    const auto parts = nb::cast<nb::tuple>(item);
    const auto name = nb::cast<std::string_view>(parts[0]);
    const OpInfo* const info = std::ranges::find(kOps, name, &OpInfo::name);
    Operation& operation = operations.emplace_back(Operation{static_cast<Op>(info - kOps)});
    if (info == std::end(kOps) || parts.size() != 1 + info->arguments)
      throw nb::value_error("there is no such operation");
    if (operation.op == Op::kLookUp) {
      const Bytes table = view(nb::cast<nb::bytes>(parts[1]));
      if (table.size() != 3 * 256) throw nb::value_error("a table has 256 levels for each channel");
      operation.table = table.data();
      continue;
    }
    for (size_t n = 0; n < info->arguments; ++n) operation.args[n] = nb::cast<double>(parts[n + 1]);
  }
  return operations;
}

// Calls `finish(chain, its input)` without the GIL.
template <typename Finish>
auto run(const PixelSource& source, const nb::tuple& recorded, Finish finish) {
  const Operations operations = to_operations(recorded);
  return without_gil([&] {
    const Chain chain(operations, source.size());
    const auto work = [&] { return finish(chain, source.read(chain.source())); };
    // A thread keeps its working memory, so a large image gets a thread that ends with it.
    return chain.most_pixels() > kMostKeptPixels ? std::async(work).get() : work();
  });
}

PixelSource* render_source(const PixelSource& source, const nb::tuple& recorded, uint8_t spare) {
  return run(source, recorded, [&](const Chain& chain, Pixels input) {
    const Pixels result = chain.run(input);
    PixelSource* const made = new PixelSource(chain.result_size());
    uint8_t* to = made->data();
    for (int y = 0, width = result.width; y < result.height; ++y, to += size_t{4} * width) {
      const uint8_t* const from = result.data + y * result.stride;
      for (size_t x = 0; x < size_t{4} * width; x += 4)
        store<uint32_t>(to + x, (load<uint32_t>(from + x) & 0xFFFFFF) | uint32_t{spare} << 24);
    }
    return made;
  });
}

void render_output(const PixelSource& source, const nb::tuple& recorded, const Scaling& scaling,
                   Output output) {
  run(source, recorded, [&](const Chain& chain, Pixels input) {
    const auto [height, width] = chain.result_size();
    if (height != output.height || width != output.width ||
        (output.channels != 1 && output.channels != 3)) {
      throw std::invalid_argument("the output has the wrong shape");
    }
    chain.render(input, scaling, output);
  });
}

nb::bytes render_bytes(const PixelSource& source, const nb::tuple& recorded, int height, int width,
                       int channels) {
  Output output{nullptr, DType::kUint8, height, width, channels};
  const auto bytes = nb::steal<nb::bytes>(PyBytes_FromStringAndSize(nullptr, bytes_of(output)));
  if (!bytes.is_valid()) throw nb::python_error();
  output.data = PyBytes_AS_STRING(bytes.ptr());
  render_output(source, recorded, {}, output);
  return bytes;
}

using FloatImage = nb::ndarray<float, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

bool render_floats(const PixelSource& source, const nb::tuple& recorded, const FloatImage& image,
                   bool channels_first, std::array<float, 8> scaling) {
  const auto [multiplier, divisor, m0, m1, m2, d0, d1, d2] = scaling;
  const auto side = [&](int n) { return static_cast<int>(image.shape((n + channels_first) % 3)); };
  prefer_huge_pages(image.data(), image.nbytes());
  render_output(source, recorded, {multiplier, divisor, {m0, m1, m2}, {d0, d1, d2}},
                {image.data(), DType::kFloat32, side(0), side(1), side(2), channels_first});
  return true;
}

std::vector<uint32_t> count_levels(const PixelSource& source, const nb::tuple& recorded,
                                   int channels) {
  if (channels != 1 && channels != 3) throw nb::value_error("there are one or three channels");
  return run(source, recorded, [&](const Chain& chain, Pixels input) {
    const Pixels image = chain.run(input);
    // Neighbours are often equal, so they have separate counters, which do not wait for each other.
    uint32_t counts[4][3 * 256] = {};
    for (int y = 0; y < image.height; ++y) {
      const uint8_t* pixel = image.data + y * image.stride;
      for (int x = 0; x < image.width; ++x, pixel += 4) {
        ++counts[x & 3][pixel[0]];
        if (channels == 1) continue;
        ++counts[x & 3][256 + pixel[1]];
        ++counts[x & 3][512 + pixel[2]];
      }
    }
    std::vector<uint32_t> totals(256 * channels);
    for (size_t n = 0; n < totals.size(); ++n)
      totals[n] = counts[0][n] + counts[1][n] + counts[2][n] + counts[3][n];
    return totals;
  });
}

}  // namespace

void bind_recorded(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {}};
  nb::class_<PixelSource>(module, "PixelSource", nb::type_slots(slots))
      .def("__init__", make_blank, "height"_a, "width"_a)
      .def_static("of_plain_jpeg", open_plain_jpeg, "file"_a)
      .def_static("held_bytes", [] { return Charge::total.load(); })
      .def_prop_ro("is_jpeg", &PixelSource::is_jpeg)
      .def_prop_ro("length", &PixelSource::length)
      .def_prop_ro(
          "size",
          [](const PixelSource& self) { return std::tuple(self.size().width, self.size().height); })
      .def("render", render_source, "operations"_a, "spare"_a)
      .def("render_bytes", render_bytes, "operations"_a, "height"_a, "width"_a, "channels"_a)
      .def("render_floats", render_floats, "operations"_a, "image"_a.noconvert(),
           "channels_first"_a, "scaling"_a)
      .def("count_levels", count_levels, "operations"_a, "channels"_a);
}

}  // namespace ii
