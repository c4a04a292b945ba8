# For CI and servers. Whatever the default profile comes to offer, this one takes
# requests only on the home's Unix socket.
bundles: [base, coding]
patch:
  - remove: [page]
  - configure: [{id: api, config: {listen: ""}}]
