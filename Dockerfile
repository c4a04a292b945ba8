# Belay, for a cluster's API servers and workers. Jobs' commands run in images of their own.
ARG GO_IMAGE=golang:1.26.8-alpine3.23
ARG BASE_IMAGE=alpine:3.23.3

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /belay ./cmd/belay

FROM ${BASE_IMAGE}
RUN apk add --no-cache ca-certificates git openssh-client tzdata
COPY --from=build /belay /usr/local/bin/belay
ENV BELAY_HOME=/var/lib/belay BELAY_PROFILE=cluster BELAY_MONITOR_LISTEN=0.0.0.0:9464
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s CMD ["wget", "-qO-", "http://127.0.0.1:9464/readyz"]
ENTRYPOINT ["belay"]
CMD ["serve"]
