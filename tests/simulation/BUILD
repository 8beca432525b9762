load("//tools/bazel:flocc.bzl", "c_library", "catch_test", "test_library")

test_library(
    name = "fabric",
    srcs = ["fabric.cc"],
    hdrs = ["fabric.h"],
    deps = ["//runtime/base"],
)

c_library(
    name = "ranks",
    testonly = True,
    srcs = ["ranks.c"],
    hdrs = ["ranks.h"],
    deps = [
        "//runtime/algorithms",
        "//runtime/config",
        "//shm",
        "//shm/kernels",
    ],
)

test_library(
    name = "simulation",
    srcs = [
        "oracle.cc",
        "simulation.cc",
    ],
    hdrs = [
        "oracle.h",
        "simulation.h",
    ],
    deps = [
        ":fabric",
        ":ranks",
    ],
)

catch_test(
    name = "results_test",
    srcs = ["results_test.cc"],
    deps = [":simulation"],
)

catch_test(
    name = "bounds_test",
    srcs = ["bounds_test.cc"],
    deps = [":simulation"],
)

catch_test(
    name = "fabric_test",
    srcs = ["fabric_subject.cc"],
    deps = [
        ":fabric",
        "//tests/link:suite",
    ],
)
