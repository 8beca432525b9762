load("//tools/bazel:flocc.bzl", "test_library")

test_library(
    name = "conformance",
    srcs = [
        "buffer.cc",
        "buffer.h",
        "call.cc",
        "call.h",
        "scenarios.cc",
        "session.cc",
        "session.h",
        "trial.cc",
        "trial.h",
    ],
    hdrs = ["conformance.h"],
    copts = ["-O1"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//runtime:public",
        "//tests/support:guarded",
        "//tests/support:oracle",
    ],
)

cc_binary(
    name = "worker",
    testonly = True,
    srcs = ["worker.cc"],
    copts = ["-std=c++17"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":conformance",
        "//runtime:flocc",
    ],
)
