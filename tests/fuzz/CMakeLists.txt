# docs/fuzzing.md describes these.
add_library(fuzz_targets STATIC analysis_targets.cc file_targets.cc store_targets.cc target.cc wire_targets.cc)
target_link_libraries(fuzz_targets PUBLIC backtrail_cli)
target_compile_definitions(fuzz_targets PRIVATE BACKTRAIL_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/seeds")
backtrail_compile_in_batches(fuzz_targets)
# The store's protocol and the graph each have a Record.
set_source_files_properties(store_targets.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)  # Beside the link to the store's service.

add_executable(fuzz_tests main.cc)
target_link_libraries(fuzz_tests PRIVATE fuzz_targets)
add_test(NAME "fuzz: every parser keeps its promises on its seeds and their mutants" COMMAND fuzz_tests)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  # libFuzzer has the main function.
  file(CONFIGURE OUTPUT empty.cc CONTENT "")
  add_executable(fuzzer ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
