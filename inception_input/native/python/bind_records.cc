#include <algorithm>
#include <cerrno>

#include "base/crc32c.h"
#include "python/bindings.h"
#include "records/framing.h"
#include "records/local_file.h"
#include "records/tar.h"
#include "records/writing.h"

namespace ii {
namespace {

// A remote or compressed shard, which Python supplies in large pieces.
class CallbackSource : public Source {
 public:
  explicit CallbackSource(nb::handle piece_at) : piece_at_(piece_at) {}

  size_t read(uint64_t offset, uint8_t* out, size_t size) override {
    size_t done = 0;
    while (done < size && fetch(offset + done)) {
      const Bytes rest = piece_.subspan(offset + done - start_);
      const size_t taken = std::min(rest.size(), size - done);
      std::memcpy(out + done, rest.data(), taken);
      done += taken;
    }
    return done;
  }

 private:
  bool holds(uint64_t offset) const { return offset >= start_ && offset - start_ < piece_.size(); }

  bool fetch(uint64_t offset) {
    if (holds(offset)) return true;
    with_gil([&] {
      using Piece = std::tuple<uint64_t, nb::bytes>;
      std::tie(start_, owner_) = nb::cast<Piece>(call_python(piece_at_, offset));
      piece_ = view(owner_);
    });
    return holds(offset);
  }

  const nb::handle piece_at_;
  nb::bytes owner_;
  Bytes piece_;
  uint64_t start_ = 0;
};

// Where a shard's bytes come from: a LocalFile, or a function. Make it with the GIL.
class Origin {
 public:
  explicit Origin(nb::handle origin) {
    if (!nb::try_cast(origin, file_)) callback_.emplace(origin);
  }

  // Calls work(source). Use it without the GIL.
  template <typename Work>
  void open(Work work) {
    if (callback_) return work(*callback_);
    FileSource source(*file_);
    work(source);
  }

 private:
  LocalFile* file_ = nullptr;
  std::optional<CallbackSource> callback_;
};

enum class Framing { kTfRecord, kTar };

std::optional<Record> locate(Framing framing, Source& source, uint64_t start) {
  return framing == Framing::kTar ? locate_sample(source, start) : locate_record(source, start);
}

// Leaves the record unread if its payload is more than is left of the allowance.
void load_within(Framing framing, Source& source, Record& record, uint64_t max_bytes,
                 uint64_t& allowance) {
  const uint64_t size = record.stop - record.start;
  if (size > allowance + kFramingBytes) return;
  (framing == Framing::kTar ? load_sample : load_record)(source, record, max_bytes);
  allowance -= std::min<uint64_t>(allowance, record.payload.size());
}

std::vector<Record> stream_records(nb::handle from, uint64_t start, size_t count, int64_t first_id,
                                   int64_t epoch, uint64_t max_bytes, uint64_t allowance,
                                   Framing framing) {
  std::vector<Record> records;
  Origin origin(from);
  without_gil([&] {
    origin.open([&](Source& source) {
      while (records.size() < count) {
        std::optional<Record> record = locate(framing, source, start);
        if (!record) break;
        record->id = first_id + static_cast<int64_t>(records.size());
        record->epoch = epoch;
        load_within(framing, source, *record, max_bytes, allowance);
        start = record->stop;
        records.push_back(std::move(*record));
      }
    });
  });
  return records;
}

nb::bytes scan_records(nb::handle from, uint64_t start, size_t count, Framing framing) {
  std::vector<uint64_t> stops;
  Origin origin(from);
  without_gil([&] {
    origin.open([&](Source& source) {
      while (stops.size() < count) {
        const std::optional<Record> record = locate(framing, source, start);
        if (!record) break;
        stops.push_back(start = record->stop);
      }
    });
  });
  return nb::bytes(stops.data(), sizeof(uint64_t) * stops.size());
}

void load_records(const std::vector<nb::handle>& from, const std::vector<Record*>& records,
                  uint64_t max_bytes, uint64_t allowance, Framing framing) {
  if (from.size() != records.size()) throw nb::value_error("give one origin for each record");
  std::vector<Origin> origins;  // One for each run of records from the same shard.
  std::vector<size_t> ends;
  for (size_t n = 0; n < from.size(); ++n) {
    if (n + 1 < from.size() && from[n].is(from[n + 1])) continue;
    origins.emplace_back(from[n]);
    ends.push_back(n + 1);
  }
  without_gil([&] {
    for (size_t run = 0, n = 0; run < origins.size() && allowance; ++run) {
      origins[run].open([&](Source& source) {
        for (; n < ends[run]; ++n) {
          if (records[n]->status != RecordStatus::kUnread) continue;
          load_within(framing, source, *records[n], max_bytes, allowance);
        }
      });
    }
  });
}

nb::bytes read_local(LocalFile& file, uint64_t offset, size_t size) {
  std::vector<uint8_t> bytes(size);
  bytes.resize(without_gil([&] { return FileSource(file).read(offset, bytes.data(), size); }));
  return to_python(bytes);
}

using RecordState =
    std::tuple<int64_t, int64_t, uint64_t, uint64_t, RecordStatus, nb::bytes, uint32_t>;

RecordState save_record(const Record& self) {
  return {self.id,  self.epoch, self.start, self.stop, self.status, to_python(self.payload),
          self.copy};
}

void restore_record(Record& self, const RecordState& state) {
  const auto& [id, epoch, start, stop, status, payload, copy] = state;
  new (&self) Record{id, epoch, start, stop, status, allocate_frame(payload.size()), {}, copy};
  std::memcpy(self.frame.get(), payload.data(), payload.size());
  self.payload = {self.frame.get(), payload.size()};
}

void make_record(Record* self, int64_t id, int64_t epoch, uint64_t start, uint64_t stop) {
  if (stop < start) throw nb::value_error("the record ends before it starts");
  new (self) Record{id, epoch, start, stop, RecordStatus::kUnread, nullptr, {}};
}

std::string_view text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void fill(Record& self, const std::vector<std::tuple<std::string_view, nb::bytes>>& given,
          const nb::bytes& more) {
  BytesFeatures features;
  for (const auto& [key, value] : given) features.emplace_back(key, view(value));
  fill_record(self, features, view(more));
}

size_t count_loaded_bytes(const std::vector<const Record*>& records) {
  size_t total = 0;
  for (const Record* record : records) total += record->payload.size();
  return total;
}

size_t unload_records(const std::vector<Record*>& records) {
  size_t total = 0;
  for (Record* record : records) total += record->unload();
  return total;
}

nb::list unread_records(const nb::list& records) {
  nb::list unread;
  for (const nb::handle record : records) {
    if (nb::cast<const Record&>(record).status == RecordStatus::kUnread) unread.append(record);
  }
  return unread;
}

}  // namespace

void bind_records(nb::module_& module) {
  static PyObject* const file_changed =
      PyErr_NewException("inception_input._native.FileChanged", PyExc_OSError, nullptr);
  module.attr("FileChanged") = nb::handle(file_changed);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const FileError& error) {
      errno = error.number;
      PyErr_SetFromErrnoWithFilename(errno ? PyExc_OSError : file_changed, error.path.c_str());
    }
  });

  nb::enum_<RecordStatus>(module, "RecordStatus")
      .value("UNREAD", RecordStatus::kUnread)
      .value("GOOD", RecordStatus::kGood)
      .value("BAD_LENGTH", RecordStatus::kBadLength)
      .value("BAD_CHECKSUM", RecordStatus::kBadChecksum)
      .value("CUT_SHORT", RecordStatus::kCutShort)
      .value("TOO_LARGE", RecordStatus::kTooLarge)
      .value("UNUSABLE", RecordStatus::kUnusable);
  nb::enum_<Framing>(module, "Framing")
      .value("TFRECORD", Framing::kTfRecord)
      .value("TAR", Framing::kTar);

  nb::class_<Record>(module, "Record")
      .def("__init__", make_record, "id"_a, "epoch"_a, "start"_a, "stop"_a)
      .def("__getstate__", save_record)
      .def("__setstate__", restore_record)
      .def_rw("id", &Record::id)
      .def_ro("epoch", &Record::epoch)
      .def_ro("start", &Record::start)
      .def_ro("stop", &Record::stop)
      .def_rw("copy", &Record::copy)
      .def("fill", fill, "features"_a, "more"_a)
      .def("mark_unusable",
           [](Record& self, const nb::bytes& problem, const nb::bytes& filename) {
             mark_unusable(self, text_of(problem), text_of(filename));
           })
      .def_ro("status", &Record::status)
      .def_prop_ro("payload", [](const Record& record) { return to_python(record.payload); });

  nb::class_<Hold>(module, "Hold");
  nb::class_<LocalFile>(module, "LocalFile")
      .def(
          "__init__",
          [](LocalFile* self, const nb::bytes& path, uint64_t size) {
            new (self) LocalFile(path.c_str(), size);
          },
          "path"_a, "size"_a)
      .def("hold", [](LocalFile& self) { return self.hold(true); })
      .def("read", read_local, "offset"_a, "size"_a);

  module.attr("MAX_STEP_BACK") = Source::kMaxStepBack;
  module.def("stream_records", stream_records, "origin"_a, "start"_a, "count"_a, "first_id"_a,
             "epoch"_a, "max_bytes"_a, "allowance"_a, "framing"_a);
  module.def("scan_records", scan_records, "origin"_a, "start"_a, "count"_a, "framing"_a);
  module.def("load_records", load_records, "origins"_a, "records"_a, "max_bytes"_a, "allowance"_a,
             "framing"_a);
  module.def("count_loaded_bytes", count_loaded_bytes, "records"_a);
  module.def("unload_records", unload_records, "records"_a);
  module.def("unread_records", unread_records, "records"_a);
  module.def("masked_crc32c", [](const nb::bytes& data) { return masked_crc32c(view(data)); });
  module.def("payload_length", [](const nb::bytes& header) -> std::optional<uint64_t> {
    if (header.size() < kHeaderBytes) return std::nullopt;
    return payload_length(view(header).data());
  });
}

}  // namespace ii
