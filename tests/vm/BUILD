load("//tools/bazel:flocc.bzl", "catch_test", "test_library")

# These tests run only in the virtual machine; see tests/vm/suite.
IN_GUEST = ["manual"]

test_library(
    name = "guest",
    hdrs = ["guest.h"],
    deps = ["//tests/support:job"],
)

catch_test(
    name = "queue_pair_test",
    srcs = [
        "ends.h",
        "queue_pair_test.cc",
    ],
    tags = IN_GUEST,
    deps = [
        ":guest",
        "//verbs",
    ],
)
