// Runs the core without Python, so that a build for another processor can be checked.
//
//   render_samples JPEG < RGB > OUTPUT
//
// RGB is a 97x131 image. The output is the JPEG's checksum, its seek index, 24 renderings of the
// image by Inception's recipe as float32, float16 and uint8, and 300 by the other operations.
// Then come digests of the JPEG's packed and unpacked coefficients, and of RGB taken for a PNG.
#include <cstdio>
#include <fstream>
#include <iterator>

#include "base/crc32c.h"
#include "jpeg/packed.h"
#include "jpeg/sequential.h"
#include "png/filters.h"
#include "recipes.h"

int main(int count, char** arguments) {
  using namespace ii;
  constexpr int kHeight = 97, kWidth = 131, kSize = 53;
  std::vector<uint8_t> rgb(3 * kHeight * kWidth);
  if (count != 2 || std::fread(rgb.data(), 1, rgb.size(), stdin) != rgb.size()) return 2;
  std::ifstream stream(arguments[1], std::ios::binary);
  const std::vector<uint8_t> jpeg(std::istreambuf_iterator<char>(stream), {});
  const uint32_t checksum = masked_crc32c(jpeg);
  std::fwrite(&checksum, 4, 1, stdout);
  const JpegHeader header = parse_jpeg_header(jpeg).value();
  const std::vector<uint8_t> index = build_seek_index(header).value();
  std::fwrite(index.data(), 1, index.size(), stdout);

  const Recipe recipe{{{inception_steps(kSize, true, false)}}}, mixed{{mixed_view(kSize, 2)}};
  FixedHost host;
  host.image = {rgb.data(), {kHeight, kWidth}};
  for (int type = 0; type < 3; ++type) {
    std::vector<uint8_t> out(3 * kSize * kSize * (4 >> type));
    for (uint64_t id = 0; id < 24; ++id) {
      render(recipe, {0, 0, id}, {},
             std::array{Output{out.data(), static_cast<DType>(type), kSize, kSize}}, host);
      std::fwrite(out.data(), 1, out.size(), stdout);
    }
  }
  std::vector<uint8_t> out(3 * kSize * kSize);
  for (uint64_t id = 0; id < 300; ++id) {
    try {
      render(mixed, {0, 0, id}, {}, std::array{Output{out.data(), DType::kUint8, kSize, kSize}},
             host);
    } catch (const Misfit&) {  // The last image is written again.
    }
    std::fwrite(out.data(), 1, out.size(), stdout);
  }

  SequentialCoefficients source(header, {});
  const Bytes packed = pack_coefficients(header, source);
  PackedCoefficients unpacked(header, packed);
  const CoefficientRow row(header, 9);
  row.clear();
  if (!unpacked.open({2, 3, 1, 9}) || !unpacked.read(0, row)) return 1;
  PngHeader png;
  png.size = {90, 100}, png.channels = 3;
  for (int y = 0; y < 90; ++y) rgb[y * png.row_bytes()] = y % 9 < 5 ? y % 9 : kPaeth;
  const Digest digests[] = {digest_of(packed),
                            digest_of({reinterpret_cast<uint8_t*>(row.blocks[0]), 2 * row.values}),
                            digest_of({unfilter(png, rgb, {89, 0, 1, 100}).data, 400})};
  std::fwrite(digests, 1, sizeof digests, stdout);
}
