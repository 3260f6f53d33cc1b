// Runs the case that its argument names, and exits with 0 if that returned true.
#include <cstdlib>

extern "C" bool runCase(const char* name);

int main(int argc, char** argv) { return argc == 2 && runCase(argv[1]) ? EXIT_SUCCESS : 1; }
