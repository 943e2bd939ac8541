// Gives a record its tf.Example, for containers that store something else.
#pragma once

#include <string_view>
#include <vector>

#include "records/record.h"

namespace ii {

using BytesFeatures = std::vector<std::pair<std::string_view, Bytes>>;

// `more` is an encoded Example, whose features are added. It may be the record's own payload.
void fill_record(Record& record, const BytesFeatures& features, Bytes more = {});

void mark_unusable(Record& record, std::string_view problem, std::string_view filename);

inline Bytes as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

}  // namespace ii
