load("//tests/net:fuzzer.bzl", "fuzzer")
load("//tools/bazel:flocc.bzl", "c_library", "catch_test", "test_library")

c_library(
    name = "probe",
    testonly = True,
    srcs = ["probe.c"],
    hdrs = ["probe.h"],
    deps = ["//runtime/topology"],
)

test_library(
    name = "places",
    srcs = ["places.cc"],
    hdrs = ["places.h"],
    copts = ["-O0"],
    visibility = ["//tests/launchers:__pkg__"],
    deps = [
        "//runtime:flocc",
        "//tests/support:job",
    ],
)

[catch_test(
    name = name,
    srcs = [name + ".cc"],
    deps = [
        ":places",
        ":probe",
    ],
) for name in [
    "access_test",
    "meeting_test",
    "topology_test",
]]

sh_test(
    name = "large_meeting_test",
    srcs = [":meeting_test"],
    args = ["[large]"],
    tags = [
        "exclusive",
        "extended",
    ],
)

fuzzer(
    name = "rendezvous_fuzzer",
    deps = ["//runtime/bootstrap"],
)
