load("//tools/bazel:flocc.bzl", "c_binary", "catch_test")

catch_test(
    name = "kernels_test",
    srcs = ["kernels_test.cc"],
    deps = [
        "//shm/kernels",
        "//tests/support:guarded",
        "//tests/support:oracle",
    ],
)

# qemu-user cannot map AddressSanitizer's shadow memory.
sh_test(
    name = "dispatch_test",
    srcs = ["dispatch_test.sh"],
    args = ["$(location :kernels_test)"],
    data = [":kernels_test"],
    tags = ["nosan"],
)

c_binary(
    name = "bench",
    srcs = ["bench.c"],
    deps = ["//shm/kernels"],
)
