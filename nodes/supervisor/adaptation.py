"""What passes between the workers and AdaptNet: samples one way, and heads the other."""

from nodes.supervisor.cameras import Cameras, Slot
from nodes.supervisor.crew import Crew
from nodes.supervisor.summary import Tally
from stream.messages import Head, Invite, Resume, Sample, StopCamera, TeacherStatus, Update


class Adaptation:
    def __init__(self, crew: Crew, cameras: Cameras, tally: Tally) -> None:
        self.crew, self.cameras, self.tally = crew, cameras, tally
        cameras.metrics.no_teacher.set_function(lambda: self.teacher == "missing")

    @property
    def teacher(self) -> TeacherStatus:
        adapt = self.crew.adapt
        if adapt and adapt.fault:
            return "off"
        return adapt.heartbeat.teacher if adapt and adapt.heartbeat else "loading"

    def serve_head(self, slot: Slot) -> None:
        """Tell the camera's worker, and AdaptNet, which heads are now the stored ones."""
        slot.generation += 1
        if slot.running and slot.running.adapt:
            head = Head(slot.name, slot.heads.serving(), slot.generation, slot.scene)
            for child in filter(None, (slot.worker, self.crew.adapt)):
                child.tell(head)

    def invite(self, invite: Invite) -> None:
        if (slot := self.cameras.slots.get(invite.camera)) and not slot.heads.frozen:
            self.cameras.tell(invite)

    def pass_on(self, sample: Sample) -> None:
        slot, adapt = self.cameras.slots[sample.camera], self.crew.adapt
        # A file waits even for an AdaptNet that is slow to answer.
        is_wanted = adapt and (adapt.is_ready if sample.waiting else adapt.is_working)
        if adapt and is_wanted and not slot.heads.frozen and adapt.tell(sample):
            slot.scene = sample.scene
        elif sample.waiting:
            self.cameras.tell(Resume(sample.camera))

    def adopt(self, update: Update) -> None:
        slot = self.cameras.slots.get(update.camera)
        if slot and slot.heads.frozen:  # It was frozen while this update was in the making.
            self.serve_head(slot)
        elif slot and update.generation == slot.generation:  # Else it was rolled back meanwhile.
            self.tally.updates[update.outcome] += 1
            if update.network:  # A change of scene is no verdict on a head, and must not alert.
                self.cameras.metrics.updates.labels(slot.name, update.outcome).inc()
            if update.heads is not None:
                self.cameras.tell(Head(slot.name, update.heads))
            slot.heads.record(update)

    def note_loss(self, loss: str) -> None:
        """Of AdaptNet. No camera waits for it, but a file's results are then not those asked for."""
        for order in self.cameras.adapting:
            self.cameras.tell(Resume(order.camera))
            if self.cameras.slots[order.camera].running and not order.source.is_live:
                self.cameras.errors.append(f"{order.camera} was not adapted throughout: {loss}")

    def forget(self, camera: str) -> None:
        if self.crew.adapt:
            self.crew.adapt.tell(StopCamera(camera))
