// A seeded mutation fuzzer for every parser and pixel operation of ours. Build it with the
// sanitizers.
//
//   fuzz SEED ROUNDS FILE...      the files are JPEGs, PNGs, shards and tars to start from
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <numeric>
#include <random>

#include "jpeg/compression.h"
#include "jpeg/decode.h"
#include "jpeg/plain.h"
#include "jpeg/seek_index.h"
#include "pixels/buffer.h"
#include "pixels/output.h"
#include "recipes.h"
#include "records/framing.h"
#include "records/tar.h"
#include "render/preprocess.h"

namespace {

using namespace ii;
using Data = std::vector<uint8_t>;

std::mt19937_64 generator;
long decoded = 0, records = 0, examples = 0, samples = 0, scripts = 0, pngs = 0;

size_t below(size_t count) { return count ? generator() % count : 0; }

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "violated: %s\n", what);
  std::abort();
}

Data mutate(Data data) {
  static constexpr uint8_t kTelling[] = {0,    1,    0x11, 0x22, 0x7F, 0x80,
                                         0xC2, 0xD0, 0xD9, 0xDA, 0xFF};
  for (size_t changes = below(5); changes && !data.empty(); --changes) {
    // Half of the changes fall among the headers.
    const size_t at = below(below(2) ? data.size() : std::min<size_t>(data.size(), 700));
    const size_t length = std::min(1 + below(40), data.size() - at);
    switch (below(8)) {
      case 0: data.resize(at); break;
      case 1: data.erase(data.begin() + at, data.begin() + at + length); break;
      case 2: data.insert(data.begin() + at, length, kTelling[below(sizeof kTelling)]); break;
      case 3: data[at] = kTelling[below(sizeof kTelling)]; break;
      case 4: data[at] = static_cast<uint8_t>(generator()); break;
      default: data[at] ^= static_cast<uint8_t>(1 << below(8));
    }
  }
  return Data(data.begin(), data.end());  // Of the exact size, so that an overrun is seen.
}

Recipe random_recipe(int size) {
  if (!below(3)) return {{mixed_view(size, 2), mixed_view(size, 3)}, false, false, true, 1 << 15};
  return {{{inception_steps(size, below(4) > 0, below(2))}},
          below(2) > 0,
          below(2) > 0,
          false,
          1 << 20};
}

// Each view's bytes, or none for a bad image. Two views are also mixed with each other.
std::vector<Data> render_views(const Recipe& recipe, ExampleKey key, const EncodedImage& image,
                               Output shape) {
  std::vector<Data> views(recipe.views.size(), Data(bytes_of(shape)));
  std::vector<Output> outputs(views.size(), shape);
  for (size_t n = 0; n < views.size(); ++n) outputs[n].data = views[n].data();
  FixedHost host;
  try {
    render(recipe, key, image, outputs, host);
  } catch (const BadImage&) {
    return {};
  } catch (const Misfit&) {
    return {};
  }
  if (views.size() == 2) {
    mix_images(outputs[0], outputs[1], 0.3);
    swap_boxes(outputs[0], outputs[1],
               {shape.height / 2, 0, shape.height - shape.height / 2, shape.width});
  }
  return views;
}

Window any_window(Size size) {
  const int y = below(size.height), x = below(size.width);
  return {y, x, 1 + static_cast<int>(below(size.height - y)),
          1 + static_cast<int>(below(size.width - x))};
}

Data copy_of(std::optional<Pixels> pixels) {
  Data rgb(pixels ? size_t{3} * pixels->height * pixels->width : 0);
  if (pixels) narrow_pixels(*pixels, rgb.data());
  return rgb;
}

// Any bands, in any number of steps. Few programs write other scans than libjpeg's usual ten.
std::vector<jpeg_scan_info> any_script(int components) {
  std::vector<jpeg_scan_info> script;
  const auto add_band = [&](int count, int component, int first, int last) {
    for (int top = below(4), low = top; low >= 0; --low)
      script.push_back({count, {component, 1, 2}, first, last, low == top ? 0 : low + 1, low});
  };
  const int together = below(2) ? components : 1;
  for (int n = 0; n < components; n += together) add_band(together, n, 0, 0);
  for (int n = 0; n < components; ++n) {
    for (int first = 1, band = 0, last; first < 64; first = last + 1)
      add_band(1, n, first, last = ++band == 4 || below(2) ? 63 : first + below(64 - first));
  }
  return script;
}

void fuzz_scan_script() {
  const Size size{1 + static_cast<int>(below(150)), 1 + static_cast<int>(below(150))};
  const int components = below(4) ? 3 : 1, quality = 100 - below(below(2) ? 10 : 90);
  const int across = 1 + below(2), down = 1 + below(below(4) ? 2 : 4),
            restarts = below(2) * below(30);
  const std::vector<jpeg_scan_info> script = any_script(components);
  Data pixels(size_t{3} * size.height * size.width);
  for (size_t n = 0, spread = 0; n < pixels.size(); ++n) {
    if (!below(2000)) spread = below(3) * below(128);
    pixels[n] = static_cast<uint8_t>(100 + below(spread));
  }
  Compression files[2];
  for (Compression& each : files) {
    jpeg_compress_struct& info = each.info;
    require(each.run([&] {
      info.image_height = size.height, info.image_width = size.width;
      info.input_components = components,
      info.in_color_space = components == 3 ? JCS_RGB : JCS_GRAYSCALE;
      jpeg_set_defaults(&info);
      jpeg_set_quality(&info, quality, TRUE);
      info.comp_info[0].h_samp_factor = across, info.comp_info[0].v_samp_factor = down;
      info.restart_interval = restarts;
      if (&each != files) info.scan_info = script.data(), info.num_scans = script.size();
      jpeg_start_compress(&info, TRUE);
      for (JSAMPROW row = pixels.data(); info.next_scanline < info.image_height;
           row += 3 * size.width)
        jpeg_write_scanlines(&info, &row, 1);
    }),
            "the script is valid");
  }
  const JpegHeader single = *parse_jpeg_header(files[0].file),
                   progressive = *parse_jpeg_header(files[1].file);
  const Window window = any_window(size);
  const Data expected = copy_of(decode_jpeg(single, window, {}));
  require(copy_of(decode_jpeg(progressive, window, {})) == expected, "scans change no pixel");
  const Bytes packed = pack_jpeg(progressive);
  require(!packed.empty(), "we decode every such script ourselves");
  require(
      copy_of(decode_jpeg(progressive, window, {.seek_index = {}, .packed = packed})) == expected,
      "packing changes no pixel");
  ++scripts;
}

void fuzz_png(const Data& original) {
  const Data file = mutate(original);
  const std::optional<PngHeader> header = parse_png_header(file);
  if (!header) return;
  FixedHost host;
  const Window window = any_window(header->size);
  const Data checked = copy_of(decode_png(*header, window, host));
  require(copy_of(decode_png(*header, window, host)) == checked, "a known file gives the same");
  if (checked.empty()) return;
  const Pixels all = *decode_png(*header, {0, 0, header->size.height, header->size.width}, host);
  require(copy_of(part_of(all, window)) == checked, "a window is a part of the whole");
  ++pngs;
}

void fuzz_jpeg(const Data& original) {
  const Data file = mutate(original);
  const std::optional<JpegHeader> header = parse_jpeg_header(file);
  if (!header) return;
  if (plain_length(*header) && int64_t{header->height} * header->width < 1 << 20) {
    require(decode_jpeg(*header, {0, 0, header->height, header->width}, {}).has_value(),
            "a plain file decodes");
  }
  const int size = 1 + static_cast<int>(below(below(8) ? 40 : 200));
  const Recipe recipe = random_recipe(size);
  const ExampleKey key{0, 0, generator()};
  const int channels = recipe.scaled_decode || below(4) ? 3 : 1;
  const Output shape{nullptr, static_cast<DType>(below(3)), size, size, channels, below(2) > 0};
  const auto pixels_with = [&](Bytes index) {
    return render_views(recipe, key, {file, index, {}}, shape);
  };
  const std::vector<Data> plain = pixels_with({});
  decoded += !plain.empty();

  if (int64_t{header->height} * header->width < 1 << 20) {
    const std::optional<Data> single = to_single_scan(file);
    require(!single || parse_jpeg_header(*single), "a rewritten file is a JPEG");
  }
  if (!below(4)) {
    Recipe caching = recipe;
    caching.cache = std::make_shared<DecodedCache>(below(1 << 16));
    for (int epoch = 0; epoch < 2; ++epoch)
      require(render_views(caching, key, {file, {}, {}}, shape) == plain,
              "the cache changes no pixel");
  }
  if (const auto pristine = parse_jpeg_header(original);
      may_pack(*pristine) && may_pack(*header) &&
      int64_t{header->height} * header->width < 1 << 20) {
    const Bytes packed = pack_jpeg(*pristine);  // It may give any pixels, but no overrun.
    const Data wrong = mutate(Data(packed.begin(), packed.end()));
    decode_jpeg(*header, any_window({header->height, header->width}),
                {.seek_index = {}, .packed = wrong});
  }

  Data index = build_seek_index(*header).value_or(Data());
  require(pixels_with(index) == plain, "an index changes no pixel");
  if (const auto pristine = parse_jpeg_header(original))
    index = build_seek_index(*pristine).value_or(Data());
  index = mutate(index);
  require(pixels_with(index) == plain, "a stale index is ignored");
  seal_seek_index(index, file);  // Now it is believed, and may give any pixels, but no overrun.
  pixels_with(index);
}

struct MemorySource : Source {
  Bytes bytes;
  uint64_t furthest = 0;
  bool may_go_back = false;
  size_t read(uint64_t offset, uint8_t* out, size_t size) override {
    require(may_go_back || offset + kMaxStepBack > furthest, "reads go back only a little");
    furthest = std::max(furthest, offset);
    if (offset >= bytes.size()) return 0;
    size = std::min<size_t>(size, bytes.size() - offset);
    std::memcpy(out, &bytes[offset], size);
    return size;
  }
};

// Checksums would keep damage from the Example parser, so this goes round them.
void fuzz_example(Bytes original) {
  const Data payload = mutate(Data(original.begin(), original.end()));
  const Keys keys{{"image/encoded"}, {"image/class/label", "label"}, "image/seek_index"};
  try {
    for (const Entry& entry : parse_entries(payload)) parse_feature(entry.feature);
    parse_image_example(payload, keys);
  } catch (const MalformedExample&) {
  }
  const Record record{1, 0, 0, 0, RecordStatus::kGood, nullptr, payload};
  Data out(3 * 9 * 9);
  const Output output{out.data(), DType::kUint8, 9, 9};
  FixedHost host;
  try {
    preprocess({keys, 0, 1000, 0}, random_recipe(9), 0, record, std::array{output, output}, host);
    ++examples;
  } catch (const Flaw&) {
  }
}

void fuzz_shard(const Data& original) {
  const Data file = mutate(original);
  MemorySource source;
  source.bytes = file;
  uint64_t offset = 0;
  while (std::optional<Record> record = locate_record(source, offset)) {
    require(record->stop > offset, "the reader advances");
    offset = record->stop;
    load_record(source, *record, below(8) ? 1 << 20 : below(2000));
    if (record->status != RecordStatus::kGood) continue;
    ++records;
    fuzz_example(record->payload);
  }
  require(offset >= file.size(), "every byte belongs to a record or a damaged span");
}

bool is_tar(const Data& file) { return file.size() > 262 && !std::memcmp(&file[257], "ustar", 5); }

void fuzz_tar(const Data& original) {
  Data file = mutate(original);
  // A header's checksum would keep most damage from the code behind it, so half are made right.
  for (size_t at = 0; at + 512 <= file.size(); at += 512) {
    if (std::memcmp(&file[at + 257], "ustar", 5) || below(2)) continue;
    if (!below(8)) file[at + 124 + below(33)] = "0127xL5S \x80"[below(10)];
    if (!below(16)) file[at + 156] = 'S', file[at + 482] = static_cast<uint8_t>(below(2));
    std::memset(&file[at + 148], ' ', 8);
    const unsigned sum = std::accumulate(&file[at], &file[at] + 512, 0u);
    std::snprintf(reinterpret_cast<char*>(&file[at + 148]), 8, "%06o", sum & 0x3FFFF);
  }
  MemorySource source;
  source.bytes = file;
  source.may_go_back = true;
  for (uint64_t offset = 0; std::optional<Record> record = locate_sample(source, offset);) {
    require(record->stop > offset, "the reader advances");
    offset = record->stop;
    load_sample(source, *record, 1 << 20);
    samples += record->status == RecordStatus::kGood;
    parse_entries(record->payload);  // What we write is a valid Example, or this throws.
  }
}

}  // namespace

int main(int count, char** arguments) {
  require(count > 3, "usage: fuzz SEED ROUNDS FILE...");
  generator.seed(std::strtoull(arguments[1], nullptr, 10));
  std::vector<Data> files;
  for (int n = 3; n < count; ++n) {
    std::ifstream stream(arguments[n], std::ios::binary);
    files.emplace_back(std::istreambuf_iterator<char>(stream), std::istreambuf_iterator<char>());
  }
  for (long rounds = std::atol(arguments[2]); rounds > 0; --rounds) {
    const Data& file = files[below(files.size())];
    if (!below(20)) fuzz_scan_script();
    parse_jpeg_header(file)  ? fuzz_jpeg(file)
    : parse_png_header(file) ? fuzz_png(file)
    : is_tar(file)           ? fuzz_tar(file)
                             : fuzz_shard(file);
  }
  std::printf(
      "{\"decoded\": %ld, \"records\": %ld, \"examples\": %ld, \"samples\": %ld, \"scripts\": %ld, "
      "\"pngs\": %ld}\n",
      decoded, records, examples, samples, scripts, pngs);
}
