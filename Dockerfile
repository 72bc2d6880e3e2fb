FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN packaging/build --fast --out /packages \
    && mkdir /opt/apogee \
    && tar -xzf /packages/*.tar.gz -C /opt/apogee --strip-components=1

FROM debian:bookworm-slim
RUN useradd --uid 3000 --user-group --create-home --home-dir /var/lib/apogee apogee
COPY --from=build /opt/apogee /opt/apogee
RUN chown -R apogee: /opt/apogee/conf
ENV PATH=/opt/apogee/bin:$PATH HOME=/var/lib/apogee
USER 3000:3000
WORKDIR /var/lib/apogee
VOLUME /var/lib/apogee
# The name server; the controller; the broker's VIP, main, HA and gRPC ports.
EXPOSE 9876 9878 10909 10911 10912 8081
CMD ["mqbroker"]
