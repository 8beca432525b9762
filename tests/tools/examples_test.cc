#include <cmath>
#include <fstream>

#include "tests/tools/shell.h"

namespace {

const std::string text_file = "/usr/include/stdio.h";

std::string on_ranks(int ranks, const std::string &example) {
  return output_of(flocc + " run -n " + std::to_string(ranks) + " examples/" + example);
}

double last_number_after(const std::string &word, const std::string &text) {
  return std::stod(text.substr(text.rfind(word) + word.size()));
}

// No bigram model can have a lower loss: the entropy of a byte, given the one before it.
double least_loss(const std::string &path) {
  std::ifstream file(path);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  std::map<std::string, double> counts;
  for (size_t i = 0; i + 1 < text.size(); i++) {
    counts[text.substr(i, 1)]++;
    counts[text.substr(i, 2)]++;
  }
  double bits = 0;
  for (const auto &[key, count] : counts) {
    if (key.size() == 2) bits -= count * std::log2(count / counts[key.substr(0, 1)]);
  }
  return bits / (text.size() - 1);
}

}  // namespace

TEST_CASE("the bigram model learns the text, the same on any number of ranks") {
  const double alone = last_number_after("loss", on_ranks(1, "bigram " + text_file));
  CHECK(alone > least_loss(text_file));
  CHECK(alone < least_loss(text_file) + 0.1);
  CHECK(last_number_after("loss", on_ranks(3, "bigram " + text_file)) ==
        Approx(alone).epsilon(1e-5));
}

TEST_CASE("conjugate gradients find the solution, the same on any number of ranks") {
  const std::string alone = on_ranks(1, "cg 63"), together = on_ranks(GENERATE(2, 5), "cg 63");
  CHECK(last_number_after("peak", alone) == Approx(0.0736713).epsilon(1e-3));  // by Fourier series
  for (const char *figure : {"peak", "norm"}) {
    CHECK(last_number_after(figure, together) ==
          Approx(last_number_after(figure, alone)).epsilon(1e-9));
  }
}

TEST_CASE("the examples refuse input that they cannot use") {
  check_refusals(1, {{"examples/bigram absent.txt", "absent.txt: No such file"},
                     {"examples/bigram .", "not a file of 2 bytes or more"}});
  check_refusals(2, {{flocc + " run -n 3 examples/cg 2", "from the number of ranks (3)"}});
}
