#include "render/preprocess.h"

#include "base/errors.h"

namespace ii {

ImageExample ExampleParser::parse(const Record& record) const try {
  if (record.status != RecordStatus::kGood) throw Flaw{Flaw::kDamaged, ""};
  ImageExample example = parse_image_example(record.payload, keys);
  if (!example.has_image) throw Flaw{Flaw::kNoImage, ""};
  if (keys.label.empty() || (allows_unlabelled && example.has_label && example.label == -1)) {
    example.label = label_offset - 1;  // It arrives as -1.
    return example;
  }
  if (!example.has_label) throw Flaw{Flaw::kNoLabel, ""};
  if (example.label < lowest_label || example.label > highest_label) {
    throw Flaw{Flaw::kLabelOutOfRange, std::to_string(example.label)};
  }
  return example;
} catch (const MalformedExample& error) {
  throw Flaw{Flaw::kMalformed, error.what()};
}

Processed preprocess(const ExampleParser& parser, const Recipe& recipe, uint64_t seed,
                     const Record& record, std::span<const Output> outputs, Host& host) try {
  const ImageExample example = parser.parse(record);
  const ExampleKey key{seed, static_cast<uint64_t>(record.epoch), static_cast<uint64_t>(record.id),
                       record.copy};
  std::vector<Rendered> views =
      render(recipe, key, {example.image, example.seek_index, example.boxes}, outputs, host);
  return {static_cast<int32_t>(example.label - parser.label_offset), example.box_counts,
          std::move(views[0].operations)};
} catch (const BadImage& error) {
  throw Flaw{Flaw::kBadImage, error.what()};
} catch (const Misfit& error) {
  throw Flaw{Flaw::kMisfit, error.what()};
}

}  // namespace ii
