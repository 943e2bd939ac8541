#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/crc32c.h"
#include "python/bindings.h"
#include "records/framing.h"

namespace ii {
namespace {

struct FileError {
  int number;
  std::string path;
};

// A local file, read without Python. It is open for one call only, so no descriptor can be left.
class FileSource : public Source {
 public:
  explicit FileSource(const std::string& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) throw FileError{errno, path_};
  }
  FileSource(const FileSource&) = delete;
  ~FileSource() override { close(descriptor_); }

  size_t read(uint64_t offset, uint8_t* out, size_t size) override {
    size_t done = 0;
    while (done < size) {
      const ssize_t got = pread(descriptor_, out + done, size - done, offset + done);
      if (got == 0) break;
      if (got < 0 && errno != EINTR) throw FileError{errno, path_};
      if (got > 0) done += got;
    }
    return done;
  }

 private:
  const std::string& path_;
  const int descriptor_;
};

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
    nb::gil_scoped_acquire acquire;
    std::tie(start_, owner_) = nb::cast<std::tuple<uint64_t, nb::bytes>>(piece_at_(offset));
    piece_ = view(owner_);
    return holds(offset);
  }

  const nb::handle piece_at_;
  nb::bytes owner_;
  Bytes piece_;
  uint64_t start_ = 0;
};

// Calls work(source) without the GIL. `origin` is a path as bytes, or a function.
template <typename Work>
void with_source(nb::handle origin, Work work) {
  if (nb::isinstance<nb::bytes>(origin)) {
    const std::string path = nb::borrow<nb::bytes>(origin).c_str();
    without_gil([&] {
      FileSource source(path);
      work(source);
    });
  } else {
    CallbackSource source(origin);
    without_gil([&] { work(source); });
  }
}

std::vector<Record> stream_records(nb::handle origin, uint64_t start, size_t count,
                                   int64_t first_id, int64_t epoch,
                                   std::optional<uint64_t> max_bytes) {
  std::vector<Record> records;
  with_source(origin, [&](Source& source) {
    while (records.size() < count) {
      std::optional<Record> record = locate_record(source, start);
      if (!record) break;
      record->id = first_id + static_cast<int64_t>(records.size());
      record->epoch = epoch;
      if (max_bytes) load_record(source, *record, *max_bytes);
      start = record->stop;
      records.push_back(std::move(*record));
    }
  });
  return records;
}

void load_records(nb::handle origin, const std::vector<Record*>& records, uint64_t max_bytes) {
  with_source(origin, [&](Source& source) {
    for (Record* record : records) load_record(source, *record, max_bytes);
  });
}

void load_scattered(const std::vector<nb::bytes>& paths, const std::vector<Record*>& records,
                    uint64_t max_bytes) {
  if (paths.size() != records.size()) throw nb::value_error("give one path for each record");
  std::vector<std::string> names;
  for (const nb::bytes& path : paths) names.emplace_back(path.c_str());
  without_gil([&] {
    for (size_t n = 0; n < records.size(); ++n) {
      FileSource source(names[n]);
      load_record(source, *records[n], max_bytes);
    }
  });
}

void make_record(Record* self, int64_t id, int64_t epoch, uint64_t start, uint64_t stop,
                 RecordStatus status, std::optional<nb::bytes> payload) {
  const bool good = status == RecordStatus::kGood;
  if (stop < start || (good && (!payload || payload->size() + kFramingBytes != stop - start))) {
    throw nb::value_error("the payload does not fill the record's span");
  }
  new (self) Record{id, epoch, start, stop, status, nullptr};
  if (!good) return;
  self->frame = allocate_frame(stop - start);
  std::memcpy(self->frame.get() + kHeaderBytes, payload->data(), payload->size());
}

}  // namespace

void bind_records(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const FileError& error) {
      errno = error.number;
      PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path.c_str());
    }
  });

  nb::enum_<RecordStatus>(module, "RecordStatus")
      .value("UNREAD", RecordStatus::kUnread)
      .value("GOOD", RecordStatus::kGood)
      .value("BAD_LENGTH", RecordStatus::kBadLength)
      .value("BAD_CHECKSUM", RecordStatus::kBadChecksum)
      .value("CUT_SHORT", RecordStatus::kCutShort)
      .value("TOO_LARGE", RecordStatus::kTooLarge);

  nb::class_<Record>(module, "Record")
      .def("__init__", make_record, "id"_a, "epoch"_a, "start"_a, "stop"_a,
           "status"_a = RecordStatus::kUnread, "payload"_a = nb::none())
      .def_ro("id", &Record::id)
      .def_ro("epoch", &Record::epoch)
      .def_ro("start", &Record::start)
      .def_ro("stop", &Record::stop)
      .def_ro("status", &Record::status)
      .def_prop_ro("payload", [](const Record& record) { return to_python(record.payload()); });

  module.attr("MAX_STEP_BACK") = Source::kMaxStepBack;
  module.def("stream_records", stream_records, "origin"_a, "start"_a, "count"_a, "first_id"_a,
             "epoch"_a, "max_bytes"_a.none());
  module.def("load_records", load_records, "origin"_a, "records"_a, "max_bytes"_a);
  module.def("load_scattered", load_scattered, "paths"_a, "records"_a, "max_bytes"_a);
  module.def("masked_crc32c", [](const nb::bytes& data) { return masked_crc32c(view(data)); });
  module.def("payload_length", [](const nb::bytes& header) -> std::optional<uint64_t> {
    if (header.size() < kHeaderBytes) return std::nullopt;
    return payload_length(view(header).data());
  });
}

}  // namespace ii
