# Builds the files of page/ into backtrail_cli. The scripts become one, so each comes after those that it needs to load.

function(read_page_files variable)
  set(whole "")
  foreach(name IN LISTS ARGN)
    file(READ ${CMAKE_CURRENT_LIST_DIR}/page/${name} text)
    string(APPEND whole "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page/${name})
  endforeach()
  set(${variable} "${whole}" PARENT_SCOPE)
endfunction()

read_page_files(page_html page.html)
read_page_files(page_style theme.css page.css lists.css details.css figures.css)
read_page_files(page_script dom.js words.js data.js virtual_list.js flow.js layout.js graph_view.js timeline.js
                details.js charts.js run_view.js runs_view.js monitors_view.js search_view.js main.js)
configure_file(${CMAKE_CURRENT_LIST_DIR}/page_text.cc.in ${PROJECT_BINARY_DIR}/generated/page_text.cc @ONLY)
target_sources(backtrail_cli PRIVATE ${PROJECT_BINARY_DIR}/generated/page_text.cc)
