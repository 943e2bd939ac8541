#include "render/preprocess.h"

namespace ii {

bool Preprocessor::run(const Record& record, Output image, int32_t& label,
                       BoxCounts& box_counts) const try {
  if (record.status != RecordStatus::kGood) return false;
  const ImageExample example = parse_image_example(record.payload(), keys);
  if (!example.has_label || example.label < lowest_label || example.label > highest_label) {
    return false;
  }
  const std::optional<JpegHeader> header = parse_jpeg_header(example.image);
  if (!header) return false;
  const ExampleKey key{seed, static_cast<uint64_t>(record.epoch), static_cast<uint64_t>(record.id)};
  const Distortion distortion =
      draw_distortion(recipe, key, header->height, header->width, example.boxes);
  if (!render_jpeg(recipe, *header, example.seek_index, distortion, image)) return false;
  label = static_cast<int32_t>(example.label - label_offset);
  box_counts.repaired += example.box_counts.repaired;
  box_counts.dropped += example.box_counts.dropped;
  return true;
} catch (const MalformedExample&) {
  return false;
} catch (const BadImage&) {
  return false;
}

}  // namespace ii
