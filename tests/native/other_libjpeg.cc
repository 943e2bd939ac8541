// Preloaded, it makes libjpeg-turbo ask for coefficients otherwise than jpeg/window.cc expects.
#include <dlfcn.h>

#include <cstdio>

#include <jpeglib.h>

static thread_local decltype(jpeg_memory_mgr::access_virt_barray) original;

extern "C" boolean jpeg_start_output(j_decompress_ptr info, int scan) {
  original = info->mem->access_virt_barray;
  info->mem->access_virt_barray = [](j_common_ptr common, jvirt_barray_ptr array, JDIMENSION start,
                                     JDIMENSION rows, boolean) {
    return original(common, array, start, rows, TRUE);
  };
  return reinterpret_cast<decltype(&jpeg_start_output)>(dlsym(RTLD_NEXT, __func__))(info, scan);
}
