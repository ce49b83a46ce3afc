find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc audit/*.cc editing/*.cc)
add_library(backtrail_tools STATIC ${sources})
target_link_libraries(backtrail_tools PUBLIC backtrail_base PRIVATE nlohmann_json::nlohmann_json)

# The helper runs in containers of any image, so it is static, and has its own copy of the little that it needs.
file(GLOB helper_sources CONFIGURE_DEPENDS helper/*.cc audit/*.cc editing/*.cc)
foreach(name error fd files frame path process text)
  list(APPEND helper_sources ${PROJECT_SOURCE_DIR}/base/${name}.cc)
endforeach()
add_executable(backtrail-tool ${helper_sources})
target_include_directories(backtrail-tool PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(backtrail-tool PRIVATE fmt::fmt-header-only)
target_compile_options(backtrail-tool PRIVATE -Os -fno-sanitize=all -ffunction-sections)
target_link_options(backtrail-tool PRIVATE -static -s -fno-sanitize=all -Wl,--gc-sections)
set_target_properties(backtrail-tool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

backtrail_compile_in_batches(backtrail_tools backtrail-tool)
