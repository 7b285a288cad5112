"""The workloads, in suites, in the order they are reported."""

from . import dense, irregular, library, pointwise, programs, softmax, stencils, streams

_MODULES = {
    "core": (pointwise, stencils, dense, softmax, streams, irregular),
    "programs": (programs,),
    "library": (library,),
}
SUITES = {
    suite: [workload.name for module in modules for workload in module.WORKLOADS]
    for suite, modules in _MODULES.items()
}
WORKLOADS = {
    workload.name: workload
    for modules in _MODULES.values()
    for module in modules
    for workload in module.WORKLOADS
}
