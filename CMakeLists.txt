cmake_minimum_required(VERSION 3.20)
project(inception_input LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_subdirectory(inception_input/native)

if(SKBUILD)
  install(DIRECTORY configs DESTINATION inception_input)
  install(DIRECTORY notices/ DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
else()
  add_subdirectory(tests/native)
endif()
