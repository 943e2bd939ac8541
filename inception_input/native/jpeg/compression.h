// One libjpeg-turbo compression into memory: its errors and its lifetime.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <vector>

#include <jpeglib.h>

namespace ii {

class Compression {
 public:
  Compression() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = [](j_common_ptr common) { std::longjmp(of(common).escape_, 1); };
    errors_.emit_message = [](j_common_ptr, int) {};
    destination_.init_destination = [](j_compress_ptr compress) { of(compress).grow(); };
    destination_.empty_output_buffer = [](j_compress_ptr compress) -> boolean {
      of(compress).grow();
      return TRUE;
    };
    destination_.term_destination = [](j_compress_ptr compress) {
      std::vector<uint8_t>& bytes = of(compress).file;
      bytes.resize(bytes.size() - compress->dest->free_in_buffer);
    };
  }
  Compression(const Compression&) = delete;
  ~Compression() { jpeg_destroy_compress(&info); }

  // Calls `steps`, and finishes the file. Returns false if libjpeg-turbo gave up, which it does by
  // longjmp: `steps` must hold nothing with a destructor.
  template <typename Steps>
  bool run(Steps steps) {
    if (setjmp(escape_)) return false;
    jpeg_create_compress(&info);
    info.dest = &destination_;
    steps();
    jpeg_finish_compress(&info);
    return true;
  }

  jpeg_compress_struct info{};
  std::vector<uint8_t> file;

 private:
  template <typename Pointer>
  static Compression& of(Pointer pointer) {
    return *static_cast<Compression*>(pointer->client_data);
  }

  void grow() {
    const size_t full = file.size();
    file.resize(2 * full + (1 << 16));
    destination_.next_output_byte = file.data() + full;
    destination_.free_in_buffer = file.size() - full;
  }

  jpeg_error_mgr errors_{};
  jpeg_destination_mgr destination_{};
  std::jmp_buf escape_;
};

}  // namespace ii
