load("//tools/bazel:flocc.bzl", "catch_test", "test_library")

# Tests that let it call flocc_init also depend on //runtime:flocc.
test_library(
    name = "job",
    srcs = [
        "command.cc",
        "job.cc",
        "process.cc",
    ],
    hdrs = [
        "command.h",
        "descriptors.h",
        "job.h",
        "needs.h",
        "process.h",
    ],
    copts = ["-O0"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//runtime/base"],
)

catch_test(
    name = "job_test",
    srcs = ["job_test.cc"],
    deps = [":job"],
)

test_library(
    name = "oracle",
    srcs = [
        "oracle.cc",
        "samples.cc",
    ],
    hdrs = [
        "oracle.h",
        "samples.h",
    ],
    copts = ["-ffp-contract=off"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//runtime:public"],
)

test_library(
    name = "guarded",
    hdrs = ["guarded.h"],
    visibility = ["//tests:__subpackages__"],
)
