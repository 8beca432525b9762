load("//tools/bazel:flocc.bzl", "c_binary", "c_library", "catch_test", "test_library")

test_library(
    name = "helpers",
    hdrs = ["helpers.h"],
    deps = [
        "//runtime:flocc",
        "//tests/support:job",
    ],
)

catch_test(
    name = "arguments_test",
    srcs = ["arguments_test.cc"],
    deps = [":helpers"],
)

c_library(
    name = "backoff_subject",
    testonly = True,
    srcs = ["backoff_subject.c"],
    hdrs = ["backoff_subject.h"],
    deps = ["//runtime/progress"],
)

catch_test(
    name = "backoff_test",
    srcs = ["backoff_test.cc"],
    linkopts = ["-Wl,--wrap=sched_yield,--wrap=getrusage,--wrap=clock_gettime"],
    deps = [":backoff_subject"],
)

catch_test(
    name = "failure_test",
    srcs = ["failure_test.cc"],
    deps = [":helpers"],
)

c_library(
    name = "sleeper",
    testonly = True,
    srcs = ["sleeper.c"],
    hdrs = ["sleeper.h"],
    deps = ["//runtime/progress"],
)

catch_test(
    name = "requests_test",
    srcs = ["requests_test.cc"],
    tags = ["tsan"],
    deps = [
        ":helpers",
        ":sleeper",
    ],
)

catch_test(
    name = "create_group_test",
    srcs = ["create_group_test.cc"],
    linkopts = ["-Wl,--wrap=channel_send_control,--wrap=channel_open"],
    tags = ["tsan"],
    deps = [":helpers"],
)

catch_test(
    name = "resources_test",
    srcs = ["resources_test.cc"],
    linkopts = ["-Wl,--wrap=malloc,--wrap=calloc"],
    tags = [
        "exclusive",  # it needs a core for each rank
        "nosan",  # the sanitizers make system calls, and need more than its limits allow
    ],
    deps = [":helpers"],
)

catch_test(
    name = "campaign_test",
    srcs = ["campaign_test.cc"],
    tags = ["exclusive"],  # it looks at the whole machine's shared memory
    deps = [":helpers"],
)

# flocc.h declares the entry points to every layer, so only a link shows a call that goes upwards.
[c_binary(
    name = layer + "_links_alone",
    srcs = ["empty.c"],
    linkopts = ["-Wl,--no-gc-sections"],
    deps = ["//runtime/" + layer],
) for layer in [
    "comm",
    "progress",
    "api",
]]
