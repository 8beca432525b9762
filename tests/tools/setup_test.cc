// tools/setup.sh, with stand-ins for the package tools.
#include "tests/tools/shell.h"

namespace {

// Only the package "present" is installed.
const std::string debian = R"sh(
    source tools/setup.sh
    dpkg-query() { [[ ${*: -1} == present ]] && echo installed; }
    bin=$(mktemp -d); trap 'rm -rf "$bin"' EXIT; PATH=$bin:$PATH
    printf '#!/bin/sh\nexec "$@"' >"$bin/sudo"
    printf '#!/bin/sh\necho "apt-get $*"; exit ${APT_STATUS:-0}' >"$bin/apt-get"
    chmod +x "$bin"/*
)sh";

}  // namespace

TEST_CASE("only missing packages are installed") {
  CHECK(output_of(debian + "need_packages present 2>&1") == "");
  CHECK_THAT(output_of(debian + "need_packages one present two 2>&1"),
             Catch::EndsWith("--no-install-recommends one two\n"));
}

TEST_CASE("packages that cannot be installed are listed") {
  check_refusals(
      1, {{debian + "APT_STATUS=100 need_packages one", "as root, run: apt-get install one"}});
  CHECK_THAT(output_of("source tools/setup.sh; PATH=/nowhere need_packages one two 2>&1"),
             Catch::Contains("equivalents of: one two"));
}
