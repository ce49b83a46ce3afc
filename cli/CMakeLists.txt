find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(profile_formats REQUIRED IMPORTED_TARGET tomlplusplus yaml-cpp)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
find_library(CSV csv REQUIRED)

add_library(backtrail_run_action STATIC run_action.cc)
target_link_libraries(backtrail_run_action PUBLIC backtrail_client)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/cli/(main|thin_main|run_action)\\.cc$")
add_library(backtrail_cli STATIC ${sources})
target_link_libraries(backtrail_cli
  PUBLIC backtrail_store backtrail_analysis backtrail_import backtrail_recorder backtrail_replay
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE CLI11::CLI11 backtrail_run_action)
target_link_libraries(backtrail_cli PRIVATE PkgConfig::profile_formats PkgConfig::re2 PkgConfig::curl ${CSV})
set_source_files_properties(command_line.cc manual/manual.cc mcp/tool_server.cc
                            PROPERTIES COMPILE_DEFINITIONS BACKTRAIL_VERSION="${PROJECT_VERSION}")
# It parses and prints, and most of its code is the JSON library's templates, which are slow to optimise.
target_compile_options(backtrail_cli PRIVATE $<$<CONFIG:Release>:-O1>)
include(report/page.cmake)
backtrail_compile_in_batches(backtrail_cli)

add_executable(backtrail-main main.cc)
target_link_libraries(backtrail-main PRIVATE backtrail_cli)
set_target_properties(backtrail-main PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(backtrail thin_main.cc)
target_link_libraries(backtrail PRIVATE backtrail_run_action)
add_dependencies(backtrail backtrail-main)
set_target_properties(backtrail PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
