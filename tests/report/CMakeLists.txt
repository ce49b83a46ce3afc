# Debian's own interpreter, since that is the one with python3-selenium.
foreach(name page documents claims)
  add_test(NAME "report: ${name}" COMMAND /usr/bin/python3 -B -m unittest -v test_${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(paths "PYTHONPATH=${PROJECT_SOURCE_DIR}/python:${PROJECT_SOURCE_DIR}/python/tests")
  set_tests_properties("report: ${name}" PROPERTIES TIMEOUT 300 SKIP_REGULAR_EXPRESSION "SKIPPED:"
                       ENVIRONMENT "${paths};BACKTRAIL_PROGRAM=${PROJECT_BINARY_DIR}/backtrail")
endforeach()
