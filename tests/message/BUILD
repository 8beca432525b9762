load("//tools/bazel:flocc.bzl", "catch_test")

catch_test(
    name = "p2p_test",
    srcs = ["p2p_test.cc"],
    linkopts = ["-Wl,--wrap=malloc,--wrap=calloc"],
    deps = [
        "//runtime:flocc",
        "//tests/support:job",
    ],
)

catch_test(
    name = "traffic_test",
    srcs = ["traffic_test.cc"],
    tags = ["tsan"],
    deps = [
        "//runtime:flocc",
        "//tests/support:job",
    ],
)
