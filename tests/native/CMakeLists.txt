foreach(program fuzz render_samples)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE inception_core)
endforeach()
