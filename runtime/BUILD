cc_library(
    name = "public",
    hdrs = ["include/flocc.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
)
