load("//tools/bazel:flocc.bzl", "c_library", "catch_test", "test_library")

test_library(
    name = "scratch",
    hdrs = ["scratch.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support:job"],
)

c_library(
    name = "rounds",
    testonly = True,
    hdrs = ["rounds.h"],
    deps = ["//runtime/comm"],
)

catch_test(
    name = "settings_test",
    srcs = ["settings_test.cc"],
    data = ["//docs:configuration.md"],
    deps = [
        ":scratch",
        "//runtime:flocc",
        "//runtime/config",
    ],
)

catch_test(
    name = "effects_test",
    srcs = ["effects_test.cc"],
    linkopts = ["-Wl,--wrap=sched_yield,--wrap=madvise,--wrap=process_vm_readv"],
    deps = [
        ":rounds",
        ":scratch",
        "//runtime:flocc",
    ],
)
