# inception_core has no Python in it. The extension, the fuzzer and the Arm check all link to it.
option(II_WERROR "Treat warnings as errors" OFF)

add_library(inception_options INTERFACE)
target_include_directories(inception_options INTERFACE .)
target_compile_options(inception_options INTERFACE
  -Wall -Wextra -Wshadow $<$<BOOL:${II_WERROR}>:-Werror>)

# These are compiled once more for each wider instruction set.
set(II_ROWS
  pixels/color_rows.cc pixels/filter_rows.cc pixels/resize_rows.cc pixels/store_rows.cc
  pixels/warp_rows.cc)
set(II_EXACT ${II_ROWS}
  augment/choices.cc augment/inception.cc augment/samplers.cc augment/step.cc augment/warps.cc
  augment/windows.cc
  pixels/blur.cc pixels/inception_taps.cc pixels/levels.cc pixels/output.cc pixels/remap.cc
  pixels/resize.cc render/label_map.cc)
# Fused multiply-adds would round otherwise than TensorFlow and Pillow do.
set_source_files_properties(${II_EXACT} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

add_library(inception_core STATIC ${II_EXACT}
  base/crc32c.cc base/digest.cc base/exif.cc base/scratch.cc
  cache/blob_folder.cc cache/decoded_cache.cc
  records/example.cc records/frame_pool.cc records/framing.cc records/local_file.cc
  records/tar.cc records/writing.cc
  jpeg/header.cc jpeg/huffman.cc jpeg/packed.cc jpeg/packed_rows.cc
  jpeg/plain.cc jpeg/progressive.cc jpeg/scan.cc jpeg/scan_bytes.cc
  jpeg/seek_index.cc
  pixels/inception_rows.cc pixels/turn.cc
  png/decode.cc png/filters.cc png/header.cc
  render/chain.cc render/inception.cc render/picture.cc render/preprocess.cc render/render.cc)
target_link_libraries(inception_core PUBLIC inception_options)

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" II_X86_64)
if(II_X86_64)
  foreach(isa avx2 avx512)
    add_library(inception_${isa} OBJECT
      jpeg/block_rows.cc jpeg/packed_rows.cc pixels/inception_rows.cc ${II_ROWS})
    target_compile_definitions(inception_${isa} PRIVATE II_ISA=${isa})
    target_compile_options(inception_${isa} PRIVATE -mavx2 -mfma -mf16c)
    target_link_libraries(inception_${isa} PRIVATE inception_options)
    target_sources(inception_core PRIVATE $<TARGET_OBJECTS:inception_${isa}>)
  endforeach()
  target_compile_definitions(inception_avx2 PRIVATE II_LANES=8)
  target_compile_definitions(inception_avx512 PRIVATE II_LANES=16)
  # GCC 12 takes the deliberately undefined operands in its own AVX-512 header for mistakes.
  target_compile_options(inception_avx512 PRIVATE
    -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2 -mavx512vnni
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
endif()

find_package(JPEG)
unset(II_TURBO CACHE)  # So that a rebuild notices headers that were installed since.
if(JPEG_FOUND)
  set(CMAKE_REQUIRED_INCLUDES ${JPEG_INCLUDE_DIRS})
  check_symbol_exists(LIBJPEG_TURBO_VERSION_NUMBER "stdio.h;jpeglib.h" II_TURBO)
endif()
if(II_TURBO)
  target_sources(inception_core PRIVATE jpeg/baseline.cc jpeg/decode.cc jpeg/wide.cc jpeg/window.cc)
  target_link_libraries(inception_core PUBLIC JPEG::JPEG)
else()
  message(WARNING "libjpeg-turbo's headers were not found, so Pillow will decode every image.")
  target_sources(inception_core PRIVATE jpeg/absent.cc)
endif()

if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS
    python/module.cc python/bind_examples.cc python/bind_jpeg.cc python/bind_recipes.cc
    python/bind_cache.cc python/bind_label_maps.cc python/bind_mixing.cc
    python/bind_recorded.cc python/bind_records.cc)
  target_link_libraries(_native PRIVATE inception_core)
  set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native LIBRARY DESTINATION inception_input)
endif()
