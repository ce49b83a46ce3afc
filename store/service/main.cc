// backtrail-store: the one process that opens a store's database.
#include "store/service/service.h"

int main(int argc, char** argv) { return backtrail::run_service({argv, static_cast<size_t>(argc)}); }
