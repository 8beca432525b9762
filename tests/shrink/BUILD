load("//tools/bazel:flocc.bzl", "catch_test")

catch_test(
    name = "agreement_test",
    srcs = ["agreement_test.cc"],
    deps = ["//runtime/shrink:agreement"],
)

catch_test(
    name = "shrink_test",
    srcs = ["shrink_test.cc"],
    data = [
        "//examples:elastic",
        "//tools/cli:flocc",
    ],
    deps = [
        "//runtime:flocc",
        "//tests/support:job",
    ],
)
