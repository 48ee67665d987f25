"""Scripts that make Chromium's clocks as poor as those of other browsers."""

NO_TIMESTAMPS = """{
    const has = GPUSupportedFeatures.prototype.has;
    GPUSupportedFeatures.prototype.has = function (name) {
        return name !== "timestamp-query" && has.call(this, name);
    };
    const extension = WebGL2RenderingContext.prototype.getExtension;
    WebGL2RenderingContext.prototype.getExtension = function (name) {
        return /timer/.test(name) ? null : extension.call(this, name);
    };
}"""


def polled(*, on_submit):
    """Completion is noticed every 100 ms and, as in Firefox, perhaps on each submit too."""
    return f"""{{
        const finished = [];
        const poll = () => finished.splice(0).forEach((notice) => notice());
        setInterval(poll, 100);
        for (const [owner, name] of [[GPUQueue, "onSubmittedWorkDone"], [GPUBuffer, "mapAsync"]]) {{
            const original = owner.prototype[name];
            owner.prototype[name] = function (...args) {{
                return original.apply(this, args).then(() => new Promise((notice) => finished.push(notice)));
            }};
        }}
        const submit = GPUQueue.prototype.submit;
        GPUQueue.prototype.submit = function (buffers) {{
            if ({int(on_submit)}) poll();
            return submit.call(this, buffers);
        }};
    }}"""


def stepping(ms):
    return f"""{{
        const now = performance.now.bind(performance);
        performance.now = () => Math.floor(now() / {ms}) * {ms};
    }}"""
