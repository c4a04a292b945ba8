# Temporal's defaults suit throughput. These take tens of milliseconds off each step, and a second off each turn.
history.transferProcessorMaxPollRPS: [{value: 1000}]
history.workflowIdReuseMinimalInterval: [{value: 0s}]
matching.numTaskqueueReadPartitions: [{value: 1}]
matching.numTaskqueueWritePartitions: [{value: 1}]
frontend.enableServerVersionCheck: [{value: false}]
