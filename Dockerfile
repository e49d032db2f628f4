FROM python:3.11-slim
COPY . /src
RUN pip install --no-cache-dir /src && useradd --create-home --uid 1000 pipeline
# By number, so that Kubernetes can tell that it is not root.
USER 1000
WORKDIR /home/pipeline
ENTRYPOINT ["pipeline"]
CMD ["--help"]
