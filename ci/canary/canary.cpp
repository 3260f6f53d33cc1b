// Commits the one error that its argument names, to prove that a sanitizer is active. Each error is
// harmless enough that the program exits with 0 unless a sanitizer stops it.
#include <climits>
#include <string_view>
#include <thread>

namespace {

// These are volatile, so that the compiler neither detects the errors nor removes them.
char* volatile block = nullptr;
volatile int number = 1;

void readPastBlock() {
  block = new char[1]{};
  number = static_cast<unsigned char>(block[number]);
  delete[] block;
}

// The leak happens on a thread that then ends, so that no stack or register still holds the
// address.
void leakBlock() {
  std::thread([] {
    block = new char[1];
    block = nullptr;
  }).join();
}

void overflowInteger() { number = number + INT_MAX; }

// ThreadSanitizer can miss two accesses at the very same instant, so this makes many.
void raceOnInteger() {
  const auto write = [] {
    for (int i = 0; i < 100'000; ++i) number = i;
  };
  const std::jthread other(write);
  write();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view error = argc == 2 ? argv[1] : "";
  if (error == "overread") {
    readPastBlock();
  } else if (error == "leak") {
    leakBlock();
  } else if (error == "overflow") {
    overflowInteger();
  } else if (error == "race") {
    raceOnInteger();
  } else {
    return 2;
  }
}
