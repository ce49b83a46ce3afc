// The recorder holds descriptors for each process and each file being written, and would go blind without any to spare.
#pragma once

#include <cstddef>

namespace backtrail::recorder {

class DescriptorBudget {
 public:
  /// Returns whether there is room to follow one more process, thread or file. Nothing has to be given back: the
  /// descriptors are counted afresh, the more often the fewer are left.
  bool take();

 private:
  size_t credit_ = 0;
};

}  // namespace backtrail::recorder
