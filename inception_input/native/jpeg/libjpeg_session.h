// One libjpeg-turbo decompression: its input, its errors and its lifetime.
#pragma once

#include <csetjmp>
#include <cstdio>
#include <new>

#include <jerror.h>
#include <jpeglib.h>

#include "base/bytes.h"

namespace ii {

// A new one is made for each image. A reused one would lend a file the tables of the one before.
class LibjpegSession {
 public:
  explicit LibjpegSession(Bytes file) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = [](j_common_ptr common) { std::longjmp(of(common).escape_, 1); };
    errors_.emit_message = [](j_common_ptr common, int level) {
      if (level < 0) of(common).has_warned = true;
      if (level < 0 && of(common).input_ended_) of(common).ran_out = true;
    };
    progress_.progress_monitor = [](j_common_ptr common) {
      LibjpegSession& session = of(common);
      session.too_many_scans = session.info.input_scan_number > kMaxScans;
      if (session.too_many_scans) std::longjmp(session.escape_, 1);
    };
    source_.next_input_byte = file.data();
    source_.bytes_in_buffer = file.size();
    source_.init_source = source_.term_source = [](j_decompress_ptr) {};
    source_.resync_to_restart = jpeg_resync_to_restart;
    source_.fill_input_buffer = [](j_decompress_ptr decompress) -> boolean {
      static constexpr JOCTET kEndMarker[] = {0xFF, JPEG_EOI};
      of(decompress).input_ended_ = true;
      decompress->src->next_input_byte = kEndMarker;
      decompress->src->bytes_in_buffer = sizeof kEndMarker;
      return TRUE;
    };
    source_.skip_input_data = [](j_decompress_ptr decompress, long count) {
      jpeg_source_mgr& source = *decompress->src;
      size_t skipped = count > 0 ? static_cast<size_t>(count) : 0;
      if (skipped > source.bytes_in_buffer) skipped = source.bytes_in_buffer;
      source.next_input_byte += skipped;
      source.bytes_in_buffer -= skipped;
    };
  }
  LibjpegSession(const LibjpegSession&) = delete;
  ~LibjpegSession() { jpeg_destroy_decompress(&info); }

  // Reads the header and calls `steps`. Returns false if libjpeg-turbo gave up, which it does by
  // longjmp: `steps` must hold nothing with a destructor. Throws std::bad_alloc.
  template <typename Steps>
  bool run(Steps steps) {
    if (setjmp(escape_)) {
      if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
      return false;
    }
    jpeg_create_decompress(&info);
    info.src = &source_;
    info.progress = &progress_;
    if (saves_markers) jpeg_save_markers(&info, JPEG_COM, 0xFFFF);
    for (int n = 0; saves_markers && n < 16; ++n) jpeg_save_markers(&info, JPEG_APP0 + n, 0xFFFF);
    jpeg_read_header(&info, TRUE);
    return steps();
  }

  template <typename Pointer>
  static LibjpegSession& of(Pointer pointer) {
    return *static_cast<LibjpegSession*>(pointer->client_data);
  }

  // Each scan costs a pass over the image, so a small file with thousands could take minutes.
  static constexpr int kMaxScans = 500;

  jpeg_decompress_struct info{};
  bool saves_markers = false;
  bool has_warned = false;
  bool ran_out = false;  // The decoder wanted more than the file holds.
  bool too_many_scans = false;

 private:
  jpeg_error_mgr errors_{};
  jpeg_source_mgr source_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_;
  bool input_ended_ = false;
};

// Whether the scans that were read held every bit of every component.
inline bool has_every_bit(const jpeg_decompress_struct& info) {
  for (int n = 0; n < info.num_components; ++n) {
    if (!info.comp_info[n].quant_table) return false;
    for (int step = 0; info.progressive_mode && step < DCTSIZE2; ++step) {
      if (info.coef_bits[n][step] != 0) return false;
    }
  }
  return true;
}

}  // namespace ii
