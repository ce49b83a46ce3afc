// The files of cli/report/page, as they were when the program was built.
#pragma once

#include <string_view>

namespace backtrail::reporting {

/// With the marks {{policy}}, {{style}}, {{data}} and {{script}}, in that order.
std::string_view page_html();
std::string_view page_style();
std::string_view page_script();

}  // namespace backtrail::reporting
